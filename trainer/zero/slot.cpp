#include "trainer/zero/slot.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "trainer/ops/dtype.h"

namespace strain {
namespace {

at::Tensor allocate(Device& device, Memory memory, int64_t numel, DType dtype) {
  const at::TensorOptions options(scalar_type_of(dtype));
  if (memory == Memory::kPinned && numel > 0) {
    // ATen's pinned allocator would round the size up to a power of two.
    const std::shared_ptr<std::byte> pages = device.allocate_pinned(numel * element_bytes(dtype));
    return at::from_blob(
        pages.get(), {numel}, [pages](void*) {}, options);
  }
  return at::empty({numel}, options.device(memory == Memory::kDevice ? torch_device(device) : at::kCPU));
}

}  // namespace

at::Device torch_device(const Device& device) {
  const std::optional<int> ordinal = device.cuda_ordinal();
  return ordinal ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(*ordinal)) : at::Device(at::kCPU);
}

// ATen hands out memory whose last use on the compute stream may still be running.
Slot::Slot(Device& device, Memory memory, int64_t numel, DType dtype)
    : tensor_(allocate(device, memory, numel, dtype)), last_use_(device.compute().record()) {}

Slot::~Slot() {
  try {
    last_use_.wait();
  } catch (const std::exception&) {
    // The work is over either way, and its failure is reported by whoever needed its result.
  }
}

void* Slot::address(int64_t element) const {
  return static_cast<std::byte*>(tensor_.data_ptr()) + element * tensor_.element_size();
}

}  // namespace strain
