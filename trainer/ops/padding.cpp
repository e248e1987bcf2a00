#include "trainer/ops/padding.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

namespace strain::ops {

at::Tensor pad_input(const at::Tensor& x, const Weight& weight) {
  return weight.columns.empty() ? x : at::constant_pad_nd(x, {0, weight.columns.back()});
}

at::Tensor unpad_output(const at::Tensor& y, const Weight& weight) {
  if (weight.rows.empty()) return y;
  const std::vector<at::Tensor> parts = y.split_with_sizes(weight.rows, 1);
  std::vector<at::Tensor> kept;
  for (size_t i = 0; i < parts.size(); i += 2) kept.push_back(parts[i]);
  return at::cat(kept, 1);
}

}  // namespace strain::ops
