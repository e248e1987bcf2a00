// The maths of one element. These functions are the body of the CUDA kernels, and the oracle that the
// vectorised CPU kernels are tested against.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "runtime/dtype.h"
#include "runtime/float16.h"

namespace strain {

// Calls `function` with a value of the C++ type that holds `dtype`, which is not fp64.
template <class Function>
auto with_type(DType dtype, Function function) {
  return dtype == DType::kBf16   ? function(Bf16{})
         : dtype == DType::kFp16 ? function(Fp16{})
                                 : function(float{});
}

// One update's constants, with clipping, bias correction and either kind of decay folded in.
struct AdamStep {
  float gradient_scale;
  float coupled_decay;  // joins the gradient, times the weight
  float weight_kept;    // 1 - rate x decoupled decay
  float beta1, one_minus_beta1;
  float beta2, one_minus_beta2;
  float epsilon;
  float step_size;               // rate / (1 - beta1^t)
  float denominator_correction;  // 1 / sqrt(1 - beta2^t)
};

// `numel` elements of one shard. `weights_out` may be the memory of `gradient`.
struct AdamArrays {
  int64_t numel;
  float* master;
  float* mean;
  float* variance;
  const void* gradient;
  DType gradient_dtype;
  void* weights_out;
  DType weights_dtype;
};

STRAIN_ELEMENT void adam_update(const AdamStep& step, float gradient, float& weight, float& mean,
                                float& variance) {
  gradient = gradient * step.gradient_scale + weight * step.coupled_decay;
  mean = mean * step.beta1 + gradient * step.one_minus_beta1;
  // The mean of a row that is never used would decay to a subnormal and stay there, at many times the cost.
  if (fabsf(mean) < FLT_MIN) mean = 0;
  variance = variance * step.beta2 + gradient * gradient * step.one_minus_beta2;
  const float denominator = sqrtf(variance) * step.denominator_correction + step.epsilon;
  weight = weight * step.weight_kept - step.step_size * (mean / denominator);
}

}  // namespace strain
