#pragma once

#include <ATen/core/Tensor.h>

namespace strain::test {

// Returns the norm of the error divided by the norm of the expected value, or NaN if either holds a NaN.
inline double relative_error(const at::Tensor& found, const at::Tensor& expected) {
  const at::Tensor wide = expected.detach().to(at::kDouble);
  const auto error = found.detach().to(at::kDouble).sub(wide).norm().item<double>();
  return error == 0 ? 0 : error / wide.norm().item<double>();
}

}  // namespace strain::test
