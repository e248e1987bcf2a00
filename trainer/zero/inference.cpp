#include "trainer/zero/inference.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "trainer/zero/pass.h"

namespace strain {

at::Tensor Inference::run(const Batch* batch, size_t first_block) {
  const at::NoGradGuard no_grad;
  std::optional<Pass> pass;
  if (batch != nullptr) pass.emplace(model_, *batch);
  for (size_t block = first_block; block < model_.blocks.size(); ++block) {
    const size_t unit = model_.blocks[block].unit;
    for (const size_t needed : units_to_fetch(model_, block, 1)) parameters_.gather(needed, shards_);
    if (!pass) continue;
    lease(device_.compute(), {parameters_.slot(unit), parameters_.frozen_slot(unit)},
          [&] { pass->forward(block, parameters_.weights(unit)); });
  }
  sums_.clear();
  for (size_t block = first_block; pass && block < model_.blocks.size(); ++block) {
    for (const auto& [name, term] : pass->terms(block).sums)
      sums_[name] = sums_.contains(name) ? sums_[name].add(term) : term;
  }
  return pass ? pass->output() : at::Tensor();
}

std::vector<double> Inference::sum(std::span<const double> values) {
  if (communicator_.size() == 1) return {values.begin(), values.end()};
  const auto sized = [&](std::optional<Slot>& slot, Memory memory) -> Slot& {
    if (slot && slot->tensor().numel() == std::ssize(values)) return *slot;
    return slot.emplace(device_, memory, std::ssize(values), DType::kFp64);
  };
  Slot& on_host = sized(sums_on_host_, Memory::kPinned);
  Slot& on_device = sized(sums_on_device_, Memory::kDevice);
  auto* numbers = static_cast<double*>(on_host.address());
  std::ranges::transform(values, numbers, [&](double value) { return group_.is_first_member() ? value : 0; });
  Stream& stream = communicator_.stream();
  lease(stream, {&on_host, &on_device}, [&] {
    stream.copy(on_device.address(), numbers, on_host.bytes());
    communicator_.all_reduce(on_device.address(), std::ssize(values), DType::kFp64);
    stream.copy(numbers, on_device.address(), on_host.bytes());
  });
  on_host.last_use().wait();
  return {numbers, numbers + values.size()};
}

}  // namespace strain
