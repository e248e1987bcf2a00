#pragma once

#include <ATen/core/Tensor.h>

namespace strain::ops {

// While one of these exists, product() on this thread gives a CPU GEMM with few rows to the kernel for
// decoding. That kernel adds in another order than the libraries do, so training never uses it.
class ThinProducts {
 public:
  ThinProducts();
  ~ThinProducts();
  ThinProducts(const ThinProducts&) = delete;
  ThinProducts& operator=(const ThinProducts&) = delete;

 private:
  bool was_enabled_;
};

bool suits_thin_product(const at::Tensor& a, const at::Tensor& b);

// Works like product(), for operands that suit it.
at::Tensor thin_product(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias);

}  // namespace strain::ops
