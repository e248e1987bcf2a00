#include "trainer/zero/activation_offload.h"

#include <ATen/ops/empty.h>

#include "trainer/ops/dtype.h"

namespace strain {

void ActivationOffload::start_saving(size_t block, const at::Tensor& output) {
  Saved& saved = saved_[block];
  // A backward pass that ended early may have left a copy unfinished.
  if (saved.on_device.defined()) finish(block);
  if (!saved.on_host || saved.on_host->bytes() < static_cast<int64_t>(output.nbytes()))
    saved.on_host.emplace(device_, Memory::kPinned, output.numel(), dtype_of(output.scalar_type()));
  saved.sizes = output.sizes().vec();
  saved.options = output.options();
  saved.on_device = output.contiguous();
  start_copy(saved, saved.on_host->address(), saved.on_device.data_ptr());
}

void ActivationOffload::start_loading(size_t block) {
  Saved& saved = saved_.at(block);
  if (saved.on_device.defined()) return;
  saved.on_device = at::empty(saved.sizes, saved.options);
  start_copy(saved, saved.on_device.data_ptr(), saved.on_host->address());
}

at::Tensor ActivationOffload::finish(size_t block) {
  Saved& saved = saved_.at(block);
  device_.compute().wait(saved.on_host->last_use());
  return std::exchange(saved.on_device, {});
}

void ActivationOffload::start_copy(Saved& saved, void* to, const void* from) {
  transfer_->wait(device_.compute().record());
  lease(*transfer_, {&*saved.on_host},
        [&] { transfer_->copy(to, from, static_cast<int64_t>(saved.on_device.nbytes())); });
}

}  // namespace strain
