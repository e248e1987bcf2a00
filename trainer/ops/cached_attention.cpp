#include "trainer/ops/cached_attention.h"

#include <ATen/ops/arange.h>

#include <algorithm>

#include "trainer/kernels/cpu/attention.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/dtype.h"
#include "trainer/ops/private_operators.h"

namespace strain::ops {
namespace {

at::Tensor attend_in_place_on_cpu(const AttentionInputs& inputs, const AttentionShape& shape,
                                  const CachedKeys& keys) {
  const auto matrix = [](const at::Tensor& rows) { return cpu::HeadRows{rows.data_ptr(), rows.stride(0)}; };
  const int64_t radius = shape.keys->longest() - 1;
  const at::Tensor bias = inputs.slopes.defined()
                              ? inputs.slopes.outer(at::arange(-radius, radius + 1, at::kFloat))
                              : inputs.bias;
  const std::vector<at::Tensor> parts = inputs.split(shape.group);
  at::Tensor out = inputs.queries.new_empty(inputs.queries.sizes());
  cpu::attend({.dtype = dtype_of(out.scalar_type()),
               .heads = shape.heads,
               .key_heads = shape.heads / shape.group,
               .head_width = out.size(1) / shape.heads,
               .query_starts = shape.queries->starts(),
               .key_starts = keys.starts(),
               .key_lengths = keys.lengths(),
               .queries = matrix(parts[0]),
               .keys = matrix(parts[1]),
               .values = matrix(parts[2]),
               .scale = shape.scale,
               .causal = shape.causal,
               .window = shape.window,
               .bias = bias.defined() ? bias.data_ptr<float>() : nullptr,
               .bias_radius = bias.defined() ? bias.size(1) / 2 : 0},
              matrix(out));
  return out;
}

}  // namespace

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
  if (inputs.queries.is_cpu() && is_fused(Kernel::kAttention))
    return attend_in_place_on_cpu(inputs, shape, keys);

  const int64_t width = inputs.queries.size(1) / shape.heads;
  if (inputs.queries.is_cuda() && shape.causal && !inputs.bias.defined() && !inputs.slopes.defined() &&
      flash_serves(inputs.queries.scalar_type(), width)) {
    std::vector<at::Tensor> parts = inputs.split(shape.group);
    for (at::Tensor& part : parts) part = part.unflatten(1, {-1, width});
    return flash_attention_to_cache(parts[0], parts[1], parts[2], shape, keys.bounds(), keys.used())
        .flatten(1)
        .contiguous();
  }

  const bool is_packed = std::ranges::equal(keys.starts(), keys.packed().starts());
  inputs.keys_values = is_packed ? inputs.keys_values.narrow(0, 0, keys.packed().rows())
                                 : inputs.keys_values.index_select(0, keys.rows());
  return attention(inputs, shape);
}

}  // namespace strain::ops
