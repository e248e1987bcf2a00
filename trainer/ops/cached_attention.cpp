#include "trainer/ops/cached_attention.h"

#include <algorithm>

#include "trainer/ops/cpu_attention.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/private_operators.h"

namespace strain::ops {

const at::Tensor& CachedKeys::rows() const {
  if (rows_.defined()) return rows_;
  std::vector<int64_t> all;
  all.reserve(packed_.rows());
  for (size_t sequence = 0; sequence < lengths_.size(); ++sequence) {
    for (int64_t position = 0; position < lengths_[sequence]; ++position)
      all.push_back(starts_[sequence] + position);
  }
  return rows_ = upload(all, device_);
}

const at::Tensor& CachedKeys::bounds() const {
  if (!bounds_.defined()) bounds_ = upload(starts_, device_).to(at::kInt);
  return bounds_;
}

const at::Tensor& CachedKeys::used() const {
  if (!used_.defined()) used_ = upload(lengths_, device_).to(at::kInt);
  return used_;
}

at::Tensor cached_attention(AttentionInputs inputs, AttentionShape shape, const CachedKeys& keys) {
  shape.keys = &keys.packed();
  if (uses_cpu_attention(inputs.queries)) return attend_on_cpu(inputs, shape, keys.starts(), keys.lengths());

  const int64_t width = inputs.queries.size(1) / shape.heads;
  if (inputs.queries.is_cuda() && shape.causal && shape.soft_cap == 0 && !inputs.bias.defined() &&
      !inputs.slopes.defined() && has_flash_attention() &&
      flash_serves(dtype_of(inputs.queries.scalar_type()), width, /*drops=*/false)) {
    std::vector<at::Tensor> parts = inputs.split(shape.group);
    for (at::Tensor& part : parts) part = part.unflatten(1, {-1, width});
    Attended result =
        flash_attention_to_cache({parts[0], parts[1], parts[2]}, shape, keys.bounds(), keys.used());
    if (inputs.sinks.defined()) add_sinks(result, inputs.sinks, *shape.queries);
    return result.out.flatten(1).contiguous();
  }

  const bool is_packed = std::ranges::equal(keys.starts(), keys.packed().starts());
  inputs.keys_values = is_packed ? inputs.keys_values.narrow(0, 0, keys.packed().rows())
                                 : inputs.keys_values.index_select(0, keys.rows());
  return attention(inputs, shape);
}

}  // namespace strain::ops
