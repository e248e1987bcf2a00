#pragma once

#include <map>
#include <optional>

#include "trainer/zero/slot.h"

namespace strain {

// Keeps blocks' outputs in pinned host memory between the forward and the backward pass. The copies run on a
// stream of their own, so each is started one layer before it is finished. A block's buffer is kept from pass
// to pass, and grows to the largest output that it has had.
class ActivationOffload {
 public:
  explicit ActivationOffload(Device& device) : device_(device), transfer_(device.make_stream()) {}

  // Starts to copy a block's output to the host.
  void start_saving(size_t block, const at::Tensor& output);

  // Starts to copy it back. It does nothing if that has already been started.
  void start_loading(size_t block);

  // Makes the compute stream wait for the block's latest copy, and hands over the tensor on the device.
  at::Tensor finish(size_t block);

 private:
  struct Saved {
    std::vector<int64_t> sizes;
    at::TensorOptions options;
    at::Tensor on_device;  // held while a copy uses it, since ATen knows only of the compute stream
    std::optional<Slot> on_host;
  };

  void start_copy(Saved& saved, void* to, const void* from);

  Device& device_;
  std::unique_ptr<Stream> transfer_;
  std::map<size_t, Saved> saved_;
};

}  // namespace strain
