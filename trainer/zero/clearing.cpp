#include "trainer/zero/clearing.h"

#include <map>

#include "trainer/ops/uncleared.h"

namespace strain {
namespace {

// The ops of experts and adapters write parts of their gradients, and do not know of ops/uncleared.h.
bool is_plain_matrix(const ParamSpec& param) {
  const TensorSpec& first = param.tensors.front();
  return param.trains() && first.shape.size() == 2 && !first.experts && !param.is_lora_matrix();
}

}  // namespace

void write_from_zero(const at::Tensor& flat, const UnitSpec& unit, const UnitPlan& placed,
                     const std::function<void()>& write) {
  std::map<int64_t, int64_t> numel_at;
  for (size_t i = 0; i < unit.params.size(); ++i) {
    if (is_plain_matrix(unit.params[i]))
      numel_at[placed.offsets[i]] = numel_of(padded_shape(unit.params[i], placed.padding));
  }
  std::vector<at::Tensor> matrices;
  int64_t end = 0;
  for (const auto& [offset, numel] : numel_at) {
    if (end < offset) flat.slice(0, end, offset).zero_();
    end = offset + numel;
    matrices.push_back(flat.slice(0, offset, end));
  }
  if (end < flat.numel()) flat.slice(0, end).zero_();
  ops::with_uncleared(std::move(matrices), write);
}

}  // namespace strain
