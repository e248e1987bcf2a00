// The activation functions and their derivatives, for vectors.
#if defined(STRAIN_KERNELS_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRAIN_KERNELS_ACTIVATION_INL_H
#undef STRAIN_KERNELS_ACTIVATION_INL_H
#else
#define STRAIN_KERNELS_ACTIVATION_INL_H
#endif

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// Returns the exact GELU, x times the normal CDF of x, and sets `slope` to its derivative. The CDF's tail is
// a Chebyshev fit of erfc with a relative error of 1.2e-7 (Numerical Recipes, section 6.2).
HWY_INLINE Vector gelu(Vector x, Vector& slope) {
  const Vector one = splat(1), exponent = hn::Mul(hn::Mul(x, x), splat(-0.5F));
  const Vector t = hn::Div(one, hn::MulAdd(hn::Abs(x), splat(0.35355339F), one));
  Vector fit = zeros();
#pragma GCC unroll 10
  for (const float coefficient : {0.17087277F, -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F,
                                  -0.18628806F, 0.09678418F, 0.37409196F, 1.00002368F, -1.26551223F}) {
    fit = hn::MulAdd(fit, t, splat(coefficient));
  }
  const Vector tail = hn::Mul(hn::Mul(t, splat(0.5F)), exp_or_zero(hn::Add(exponent, fit)));
  const Vector cdf = hn::IfThenElse(hn::Lt(x, zeros()), tail, hn::Sub(one, tail));
  slope = hn::MulAdd(hn::Mul(x, splat(kNormalPeak)), exp_or_zero(exponent), cdf);
  return hn::Mul(x, cdf);
}

// The vector version of evaluate() in element.h. SiLU and the tanh form of GELU are both x * sigmoid(u(x)).
HWY_INLINE Vector evaluate(Activation::Function function, Vector x, Vector& slope) {
  const Vector one = splat(1);
  if (function == Activation::kRelu) {
    const auto off = hn::Le(x, zeros());
    slope = hn::IfThenZeroElse(off, one);
    return hn::IfThenZeroElse(off, x);
  }
  if (function == Activation::kGelu) return gelu(x, slope);
  Vector u = x;
  Vector du = one;
  if (function == Activation::kGeluTanh) {
    const Vector square = hn::Mul(x, x);
    u = hn::Mul(x, hn::MulAdd(square, splat(kGeluCubic), splat(kGeluLinear)));
    du = hn::MulAdd(square, splat(3 * kGeluCubic), splat(kGeluLinear));
  }
  const Vector small = exp_or_zero(hn::Neg(hn::Abs(u)));
  const Vector upper = hn::Div(one, hn::Add(one, small));
  const Vector lower = hn::Mul(small, upper);
  const Vector sigmoid = hn::IfThenElse(hn::Lt(u, zeros()), lower, upper);
  slope = hn::MulAdd(hn::Mul(x, du), hn::Mul(upper, lower), sigmoid);
  return hn::Mul(x, sigmoid);
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
