#include "trainer/ops/head_rotation.h"

#include <ATen/ops/cat.h>

#include "trainer/kernels/cuda/heads.h"
#include "trainer/ops/dispatch.h"
#include "trainer/ops/layers.h"
#include "trainer/ops/several_gradients.h"

namespace strain::ops {
namespace {

std::vector<int64_t> widths_of(const HeadCounts& counts) {
  const auto [heads, key_heads, width] = counts;
  return {heads * width, key_heads * width, key_heads * width};
}

at::Tensor with_normalized_heads(const at::Tensor& qkv, const HeadCounts& counts, const HeadNorms& norms) {
  const std::vector<at::Tensor> parts = qkv.split_with_sizes(widths_of(counts), 1);
  const auto normalized = [&](const at::Tensor& part, const Weight& weight) {
    const at::Tensor heads = part.contiguous().view({-1, counts.head_width});
    return rms_norm(heads, weight, norms.epsilon, norms.offset).view(part.sizes());
  };
  return at::cat({normalized(parts[0], norms.queries), normalized(parts[1], norms.keys), parts[2]}, 1);
}

bool starts_aligned(const at::Tensor& x) { return reinterpret_cast<uintptr_t>(x.const_data_ptr()) % 16 == 0; }

at::Tensor with_aligned_packs(const at::Tensor& rows) {
  const bool fits =
      starts_aligned(rows) && rows.stride(1) == 1 && rows.stride(0) % cuda::RotateHeads::kPairs == 0;
  return fits ? rows : rows.clone(at::MemoryFormat::Contiguous);
}

// Returns the kernel without x and `out`.
cuda::RotateHeads heads_kernel(const Rows& rows, const at::Tensor& cos_sin, const HeadCounts& counts,
                               const std::optional<HeadNorms>& norms) {
  const float* cosines = cos_sin.const_data_ptr<float>();
  cuda::RotateHeads kernel{
      rows,    counts.heads, counts.key_heads, counts.head_width, cosines, cosines + cos_sin.stride(0),
      nullptr, nullptr};
  if (!norms) return kernel;
  kernel.query_weight = norms->queries.value.data_ptr();
  kernel.key_weight = norms->keys.value.data_ptr();
  kernel.epsilon = norms->epsilon;
  kernel.offset = norms->offset;
  return kernel;
}

// `x` is defined if there are norms.
at::Tensor projections_gradient(cuda::RotateHeads kernel, const at::Tensor& x,
                                const std::optional<HeadNorms>& norms, std::vector<at::Tensor> parts) {
  for (at::Tensor& part : parts) part = with_aligned_packs(part);
  const auto described = [](const at::Tensor& part) {
    return cuda::RotateHeads::Gradient{part.data_ptr(), part.stride(0)};
  };
  at::Tensor dx = parts[0].new_empty({kernel.rows.count, kernel.rows.width}), sums;
  if (norms && (norms->queries.grad.defined() || norms->keys.grad.defined())) {
    const int64_t heads = kernel.heads + kernel.key_heads;
    kernel.teams = std::max<int64_t>(teams_for(kernel.rows.count, heads * kernel.head_width), 1);
    sums = dx.new_empty({kernel.teams, heads, kernel.head_width}, at::kFloat);
  }
  kernel.x = address(x);
  kernel.out = dx.data_ptr();
  kernel.dq = described(parts[0]);
  kernel.dk = described(parts[1]);
  kernel.dv = described(parts[2]);
  kernel.weight_sums = static_cast<float*>(address(sums));
  cuda::run(kernel);
  if (!norms || !sums.defined()) return dx;
  const std::vector<at::Tensor> by_head = sums.sum(0).split_with_sizes({kernel.heads, kernel.key_heads});
  if (norms->queries.grad.defined()) norms->queries.grad.add_(by_head[0].sum(0));
  if (norms->keys.grad.defined()) norms->keys.grad.add_(by_head[1].sum(0));
  return dx;
}

bool suits_heads_kernel(const at::Tensor& qkv, const at::Tensor& cos_sin, const HeadCounts& counts,
                        const std::optional<HeadNorms>& norms) {
  return qkv.is_cuda() && qkv.size(0) > 0 && is_fused(Kernel::kRotation) &&
         2 * cos_sin.size(2) == counts.head_width &&
         cuda::RotateHeads::serves(counts.head_width, norms.has_value()) && starts_aligned(qkv) &&
         starts_aligned(cos_sin) &&
         (!norms || (is_fused(Kernel::kNorm) && starts_aligned(norms->queries.value) &&
                     starts_aligned(norms->keys.value)));
}

}  // namespace

bool fuses_head_norms(int64_t head_width) {
  return cuda::RotateHeads::serves(head_width, /*normalizes=*/true);
}

at::Tensor rotate_heads(const at::Tensor& qkv, const at::Tensor& cos_sin, const HeadCounts& counts,
                        const std::optional<HeadNorms>& norms) {
  if (!suits_heads_kernel(qkv, cos_sin, counts, norms)) {
    return rotate(norms ? with_normalized_heads(qkv, counts, *norms) : qkv, cos_sin,
                  counts.heads + counts.key_heads, counts.head_width);
  }
  const Rows rows = rows_of(qkv);
  const at::Tensor out = norms ? qkv.new_empty(qkv.sizes()) : qkv,
                   saved = norms ? qkv.detach() : at::Tensor();
  cuda::RotateHeads kernel = heads_kernel(rows, cos_sin, counts, norms);
  kernel.x = qkv.data_ptr();
  kernel.out = out.data_ptr();
  cuda::run(kernel);
  return with_backward_of_parts(out, widths_of(counts), qkv, [=](const std::vector<at::Tensor>& parts) {
    return std::vector{projections_gradient(heads_kernel(rows, cos_sin, counts, norms), saved, norms, parts)};
  });
}

}  // namespace strain::ops
