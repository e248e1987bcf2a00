#include "trainer/kernels/cpu/rows.h"

#include <vector>

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/expert_rows-inl.h"
#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// The kernels' arguments are passed by value so that the compiler knows that stores cannot alias them.

void run_chunk(const DropoutAdd k, const Chunk& chunk) {
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const int64_t start = row * k.rows.width;
    const RowDropout drop(k.dropout, row);
    for_each_part(0, k.rows.width, [&](Part part) STRAIN_LOOP {
      Vector value = drop(load(static_cast<const T*>(k.x) + start, part), part.first);
      if (k.residual != nullptr)
        value = hn::Add(value, load(static_cast<const T*>(k.residual) + start, part));
      store(value, static_cast<T*>(k.y) + start, part);
    });
  });
}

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

template <bool kBackward>
void activate(const Activate k, const Chunk& chunk) {
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const int64_t width = k.rows.width, out = row * width, in = k.activation.gated ? 2 * out : out;
    const T* x = static_cast<const T*>(k.x) + in;
    const RowDropout drop(k.dropout, row);
    for_each_part(0, width, [&](Part part) STRAIN_LOOP {
      Vector slope;
      const Vector value = evaluate(k.activation.function, load(x, part), slope);
      const Vector gate = k.activation.gated ? load(x + width, part) : splat(1);
      if (kBackward) {
        T* dx = static_cast<T*>(k.dx) + in;
        const Vector upstream = drop(load(static_cast<const T*>(k.dy) + out, part), part.first);
        store(hn::Mul(hn::Mul(upstream, gate), slope), dx, part);
        if (k.activation.gated) store(hn::Mul(upstream, value), dx + width, part);
      }
      if (k.y != nullptr) store(drop(hn::Mul(value, gate), part.first), static_cast<T*>(k.y) + out, part);
    });
  });
}

void run_chunk(const Activate& k, const Chunk& chunk) {
  k.dy != nullptr ? activate<true>(k, chunk) : activate<false>(k, chunk);
}

void run_chunk(const Rotate k, const Chunk& chunk) {
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(k.x) + row * k.rows.width;
    T* out = static_cast<T*>(k.y) + row * k.rows.width;
    const int64_t half = k.half, head_width = 2 * half + k.unrotated, rotated_width = head_width * k.heads;
    for (int64_t head = 0; head < rotated_width; head += head_width) {
      for_each_part(0, half, [&](Part part) STRAIN_LOOP {
        const Vector cosine = load(k.cosines + row * half, part);
        const Vector sine = hn::Mul(load(k.sines + row * half, part), splat(k.backward ? -1 : 1));
        const Vector a = load(in + head, part), b = load(in + head + half, part);
        store(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), out + head, part);
        store(hn::MulAdd(a, sine, hn::Mul(b, cosine)), out + head + half, part);
      });
      std::copy_n(in + head + 2 * half, k.unrotated, out + head + 2 * half);
    }
    std::copy(in + rotated_width, in + k.rows.width, out + rotated_width);
  });
}

template <bool kCapped>
void cross_entropy(const CrossEntropy k, const Chunk& chunk) {
  const int64_t width = k.rows.width;
  thread_local std::vector<float> buffer;
  buffer.resize(width);
  float* exponentials = buffer.data();
  for_each_row(k.rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    T* values = static_cast<T*>(k.logits) + row * k.stride;
    Vector highest = splat(kMinusInfinity);
    for_each_part(0, width, [&](Part part) STRAIN_LOOP {
      highest = hn::Max(highest, within(part, load(values, part), kMinusInfinity));
    });
    const auto squashed = [&](Vector logits)
                              STRAIN_LOOP { return tanh_of(hn::Mul(logits, splat(1 / k.soft_cap))); };
    const auto capped = [&](Vector logits) STRAIN_LOOP {
      return kCapped ? hn::Mul(squashed(logits), splat(k.soft_cap)) : logits;
    };
    const float peak = max_of(capped(highest));
    // Short runs are summed in fp32 and the runs in fp64. Once a single fp32 sum included the largest term,
    // which is 1, it would round away thousands of small ones.
    double total = 0;
    for (int64_t begin = 0; begin < width; begin += 32 * lanes()) {
      Vector sum = zeros();
      for_each_part(begin, std::min(begin + 32 * lanes(), width), [&](Part part) STRAIN_LOOP {
        const Vector power = within(part, exp_or_zero(hn::Sub(capped(load(values, part)), splat(peak))), 0);
        store(power, exponentials, part);
        sum = hn::Add(sum, power);
      });
      total += sum_of(sum);
    }
    const int64_t label = k.labels[row];
    k.losses[row] = std::log(total) + peak - hn::GetLane(capped(splat(widen(values[label]))));
    if (!k.differentiates) return;
    exponentials[label] = static_cast<float>(exponentials[label] - total);
    const Vector scale = splat(static_cast<float>(k.gradient_scale / total));
    for_each_part(0, width, [&](Part part) STRAIN_LOOP {
      Vector gradient = hn::Mul(load(exponentials, part), scale);
      if (kCapped) {
        const Vector bounded = squashed(load(values, part));
        gradient = hn::Mul(gradient, hn::NegMulAdd(bounded, bounded, splat(1)));
      }
      store(gradient, values, part);
    });
  });
}

void run_chunk(const CrossEntropy& k, const Chunk& chunk) {
  k.soft_cap != 0 ? cross_entropy<true>(k, chunk) : cross_entropy<false>(k, chunk);
}

void run_any_chunk(const RowKernel& any, const Chunk& chunk) {
  std::visit([&](const auto& kernel) { run_chunk(kernel, chunk); }, any);
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {

HWY_EXPORT(run_any_chunk);

void run(const RowKernel& kernel) {
  const Rows rows = std::visit([](const auto& any) { return any.rows; }, kernel);
  for_each_chunk(rows.count, rows_per_chunk(rows.width), [&](const Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(run_any_chunk)(kernel, chunk);
  });
}

}  // namespace strain::cpu
#endif
