// The scalar maths of the activations and of Adam. The CUDA kernels call these functions, and the tests use
// them as the reference for the vectorised CPU kernels.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "runtime/dtype.h"
#include "runtime/float16.h"
#include "trainer/kernels/activation.h"

namespace strain {

// Calls `function` with a value of the C++ type that corresponds to `dtype`, which must not be fp64.
template <class Function>
auto with_type(DType dtype, Function function) {
  return dtype == DType::kBf16   ? function(Bf16{})
         : dtype == DType::kFp16 ? function(Fp16{})
                                 : function(float{});
}

// On a GPU these take one or two instructions, where the exact functions take about ten and would slow the
// kernels below the speed of memory. Their relative error is about 1e-6 wherever the result matters.
STRAIN_ELEMENT float exp_of_nonpositive(float x) {
#if STRAIN_GPU_ARCHITECTURE
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
  return power;
#else
  return expf(x);
#endif
}

STRAIN_ELEMENT float reciprocal(float x) {
#if STRAIN_GPU_ARCHITECTURE
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

// Near 0, the usual formula for tanh(x) loses digits. Below kTanhSeriesEnd, tanh(x) / x is therefore a
// polynomial in x^2 with these coefficients, the highest first.
inline constexpr float kTanhSeriesEnd = 0.25F;
inline constexpr float kTanh9 = 62.0F / 2835, kTanh7 = -17.0F / 315, kTanh5 = 2.0F / 15, kTanh3 = -1.0F / 3;

STRAIN_ELEMENT float tanh_of(float x) {
  const float square = x * x, small = exp_of_nonpositive(-2 * fabsf(x));
  const float series = x + x * square * (kTanh3 + square * (kTanh5 + square * (kTanh7 + square * kTanh9)));
  return fabsf(x) < kTanhSeriesEnd ? series : copysignf((1 - small) * reciprocal(1 + small), x);
}

// The tanh form of GELU is x * sigmoid(kGeluLinear * x + kGeluCubic * x^3).
inline constexpr float kGeluLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
inline constexpr float kGeluCubic = kGeluLinear * 0.044715F;
inline constexpr float kNormalPeak = 0.39894228F;  // 1 / sqrt(2 pi)

// Returns f(x) and sets `slope` to f'(x).
STRAIN_ELEMENT float evaluate(Activation::Function function, float x, float& slope) {
  if (function == Activation::kRelu) {
    slope = x <= 0 ? 0.0F : 1.0F;
    return x <= 0 ? 0.0F : x;
  }
  if (function == Activation::kGelu) {
    const float cdf = 0.5F + 0.5F * erff(x * 0.70710678F);
    slope = cdf + x * kNormalPeak * exp_of_nonpositive(-0.5F * x * x);
    return x * cdf;
  }
  const bool silu = function == Activation::kSilu;
  const float u = silu ? x : x * (kGeluLinear + kGeluCubic * x * x);
  const float du = silu ? 1 : kGeluLinear + 3 * kGeluCubic * x * x;
  const float small = exp_of_nonpositive(-fabsf(u)), upper = reciprocal(1 + small), lower = small * upper;
  const float sigmoid = u < 0 ? lower : upper;
  slope = sigmoid + x * du * upper * lower;
  return x * sigmoid;
}

// The constants of one Adam step. Gradient clipping, bias correction and both kinds of weight decay are
// already folded into them.
struct AdamStep {
  float gradient_scale;
  float coupled_decay;  // L2 regularization: this times the weight is added to the gradient
  float weight_kept;    // 1 - learning rate x decoupled (AdamW) weight decay
  float beta1, one_minus_beta1;
  float beta2, one_minus_beta2;
  float epsilon;
  float step_size;               // learning rate / (1 - beta1^t)
  float denominator_correction;  // 1 / sqrt(1 - beta2^t)
};

// The arrays for `numel` elements of one shard. `weights_out` may alias `gradient`.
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
  // The first moment of an unused embedding row would decay to a subnormal number and stay there. Arithmetic
  // on subnormals is many times slower, so it is flushed to zero.
  if (fabsf(mean) < FLT_MIN) mean = 0;
  variance = variance * step.beta2 + gradient * gradient * step.one_minus_beta2;
  const float denominator = sqrtf(variance) * step.denominator_correction + step.epsilon;
  weight = weight * step.weight_kept - step.step_size * (mean / denominator);
}

}  // namespace strain
