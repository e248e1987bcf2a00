#pragma once

#include <memory>
#include <optional>

#include "runtime/device.h"

namespace strain {

// Adds up how long a device takes over some stretches of the work on its compute stream. No call blocks.
class ComputeTimer {
 public:
  virtual ~ComputeTimer() = default;

  // These mark the ends of a stretch, in the order of the stream.
  virtual void start() = 0;
  virtual void stop() = 0;

  // Returns the length of the stretches since the last call, and forgets them. Returns nothing if the device
  // has not finished them all.
  virtual std::optional<double> take_seconds() = 0;
};

std::unique_ptr<ComputeTimer> make_compute_timer(Device& device);

}  // namespace strain
