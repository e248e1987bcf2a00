#pragma once

#include <functional>
#include <memory>

#include "runtime/stream.h"

namespace strain {

// A stream whose work is functions on the host.
class HostStream : public Stream {
 public:
  // After `work` throws, later work is dropped and every later event carries the exception.
  virtual void run(std::function<void()> work) = 0;
};

// A stream with a thread of its own. Its destructor waits for the work that was issued.
std::unique_ptr<HostStream> make_worker_stream();

}  // namespace strain
