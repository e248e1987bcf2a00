#include "trainer/kernels/cpu/layers.h"

#include <vector>

#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/shard.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/layers.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// Calls body(T{}, row) for each row of the chunk.
template <class Body>
void for_each_row(const Rows& rows, const Chunk& chunk, Body body) {
  with_type(rows.dtype, [&](auto type) HWY_ATTR {
    for (int64_t row = chunk.begin; row < chunk.end; ++row) body(type, row);
  });
}

// What takes a row to its normalised form, (x - mean) * scale.
struct Moments {
  float mean, scale;
};

template <class T>
HWY_INLINE Moments moments_of(const T* x, int64_t width, const Norm& norm) {
  Vector sum = zeros(), squares = zeros();
  if (norm.bias != nullptr)
    for_each_part(0, width, [&](Part part) STRAIN_LOOP { sum = hn::Add(sum, load(x, part)); });
  const float mean = sum_of(sum) / static_cast<float>(width);
  for_each_part(0, width, [&](Part part) STRAIN_LOOP {
    const Vector value = within(part, hn::Sub(load(x, part), splat(mean)), 0);
    squares = hn::MulAdd(value, value, squares);
  });
  return {mean, 1 / std::sqrt(sum_of(squares) / static_cast<float>(width) + norm.epsilon)};
}

template <class T>
HWY_INLINE Vector normalized(const T* x, Part part, Moments moments) {
  return hn::Mul(hn::Sub(load(x, part), splat(moments.mean)), splat(moments.scale));
}

void normalize_chunk(const Rows& rows, const void* x, const Norm& norm, void* y, const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(x) + row * rows.width;
    const Moments moments = moments_of(in, rows.width, norm);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      Vector value = hn::Mul(normalized(in, part, moments), load(static_cast<const T*>(norm.weight), part));
      if (norm.bias != nullptr) value = hn::Add(value, load(static_cast<const T*>(norm.bias), part));
      store(value, static_cast<T*>(y) + row * rows.width, part);
    });
  });
}

// With n the normalised row and g = dy * weight: dx = (g - n * mean(g * n)) * scale, where layer norm also
// takes mean(g) from g. Adds to dweight.
void normalize_backward_chunk(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                              float* dweight, const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(x) + row * rows.width;
    const T* upstream = static_cast<const T*>(dy) + row * rows.width;
    const T* gain = static_cast<const T*>(norm.weight);
    const Moments moments = moments_of(in, rows.width, norm);
    Vector dot = zeros(), sum = zeros();
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      const Vector product = hn::Mul(load(upstream, part), normalized(in, part, moments));
      store(hn::Add(load(dweight, part), product), dweight, part);
      dot = hn::MulAdd(product, load(gain, part), dot);
      sum = hn::MulAdd(load(upstream, part), load(gain, part), sum);
    });
    const Vector along = splat(sum_of(dot) / static_cast<float>(rows.width));
    const Vector mean = splat(norm.bias != nullptr ? sum_of(sum) / static_cast<float>(rows.width) : 0);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      const Vector g = hn::MulSub(load(upstream, part), load(gain, part), mean);
      store(hn::Mul(hn::NegMulAdd(normalized(in, part, moments), along, g), splat(moments.scale)),
            static_cast<T*>(dx) + row * rows.width, part);
    });
  });
}

void rotate_chunk(const Rows& rows, const void* x, const Rotation& rotation, void* y, const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(x) + row * rows.width;
    T* out = static_cast<T*>(y) + row * rows.width;
    const int64_t half = rotation.half, turned = 2 * half * rotation.heads;
    for (int64_t head = 0; head < turned; head += 2 * half) {
      for_each_part(0, half, [&](Part part) STRAIN_LOOP {
        const Vector cosine = load(rotation.cosines + row * half, part);
        const Vector sine =
            hn::Mul(load(rotation.sines + row * half, part), splat(rotation.backward ? -1 : 1));
        const Vector a = load(in + head, part), b = load(in + head + half, part);
        store(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), out + head, part);
        store(hn::MulAdd(a, sine, hn::Mul(b, cosine)), out + head + half, part);
      });
    }
    std::copy(in + turned, in + rows.width, out + turned);
  });
}

void dropout_add_chunk(const Rows& rows, const void* x, const void* residual, const Dropout& dropout, void* y,
                       const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const int64_t start = row * rows.width;
    const RowDropout drop(dropout, row);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      Vector value = drop(load(static_cast<const T*>(x) + start, part), part.first);
      if (residual != nullptr) value = hn::Add(value, load(static_cast<const T*>(residual) + start, part));
      store(value, static_cast<T*>(y) + start, part);
    });
  });
}

// x * P(normal < x). The tail is a Chebyshev fit of erfc with a relative error of 1.2e-7 (Numerical
// Recipes, 6.2).
HWY_INLINE Vector gelu(Vector x, Vector& slope) {
  const Vector one = splat(1), exponent = hn::Mul(hn::Mul(x, x), splat(-0.5F));
  const Vector t = hn::Div(one, hn::MulAdd(hn::Abs(x), splat(0.35355339F), one));
  Vector fit = zeros();
  for (const float coefficient : {0.17087277F, -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F,
                                  -0.18628806F, 0.09678418F, 0.37409196F, 1.00002368F, -1.26551223F}) {
    fit = hn::MulAdd(fit, t, splat(coefficient));
  }
  const Vector tail = hn::Mul(hn::Mul(t, splat(0.5F)), exp_or_zero(hn::Add(exponent, fit)));
  const Vector below = hn::IfThenElse(hn::Lt(x, zeros()), tail, hn::Sub(one, tail));
  slope = hn::MulAdd(hn::Mul(x, splat(0.39894228F)), exp_or_zero(exponent), below);
  return hn::Mul(x, below);
}

// Returns f(x) and sets `slope` to f'(x). SiLU and the tanh form of GELU are both x * sigmoid(u(x)).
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
    constexpr float kLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
    constexpr float kCubic = kLinear * 0.044715F;
    const Vector square = hn::Mul(x, x);
    u = hn::Mul(x, hn::MulAdd(square, splat(kCubic), splat(kLinear)));
    du = hn::MulAdd(square, splat(3 * kCubic), splat(kLinear));
  }
  const Vector small = exp_or_zero(hn::Neg(hn::Abs(u)));
  const Vector upper = hn::Div(one, hn::Add(one, small));
  const Vector lower = hn::Mul(small, upper);
  const Vector sigmoid = hn::IfThenElse(hn::Lt(u, zeros()), lower, upper);
  slope = hn::MulAdd(hn::Mul(x, du), hn::Mul(upper, lower), sigmoid);
  return hn::Mul(x, sigmoid);
}

void activate_chunk(const Rows& rows, const void* x, Activation activation, const Dropout& dropout, void* y,
                    const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const T* in = static_cast<const T*>(x) + row * rows.width * (activation.gated ? 2 : 1);
    const RowDropout drop(dropout, row);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      Vector slope;
      Vector value = evaluate(activation.function, load(in, part), slope);
      if (activation.gated) value = hn::Mul(value, load(in + rows.width, part));
      store(drop(value, part.first), static_cast<T*>(y) + row * rows.width, part);
    });
  });
}

void activate_backward_chunk(const Rows& rows, const void* x, Activation activation, const Dropout& dropout,
                             const void* dy, void* dx, const Chunk& chunk) {
  for_each_row(rows, chunk, [=]<class T>(T, int64_t row) STRAIN_LOOP {
    const int64_t start = row * rows.width * (activation.gated ? 2 : 1);
    const T* in = static_cast<const T*>(x) + start;
    T* out = static_cast<T*>(dx) + start;
    const RowDropout drop(dropout, row);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      Vector upstream = drop(load(static_cast<const T*>(dy) + row * rows.width, part), part.first);
      Vector slope;
      const Vector value = evaluate(activation.function, load(in, part), slope);
      if (activation.gated) {
        store(hn::Mul(upstream, value), out + rows.width, part);
        upstream = hn::Mul(upstream, load(in + rows.width, part));
      }
      store(hn::Mul(upstream, slope), out, part);
    });
  });
}

double cross_entropy_chunk(const Rows& rows, void* logits, const int64_t* labels,
                           std::optional<float> gradient_scale, const Chunk& chunk) {
  std::vector<float> buffer(rows.width);
  float* powers = buffer.data();
  double loss = 0;
  for_each_row(rows, chunk, [=, &loss]<class T>(T, int64_t row) STRAIN_LOOP {
    T* values = static_cast<T*>(logits) + row * rows.width;
    Vector highest = splat(kMinusInfinity);
    for_each_part(0, rows.width, [&](Part part) STRAIN_LOOP {
      highest = hn::Max(highest, within(part, load(values, part), kMinusInfinity));
    });
    const float peak = max_of(highest);
    // Summed in short runs: after the peak's 1, an fp32 sum would round away thousands of small terms.
    double total = 0;
    for (int64_t begin = 0; begin < rows.width; begin += 32 * lanes()) {
      Vector sum = zeros();
      for_each_part(begin, std::min(begin + 32 * lanes(), rows.width), [&](Part part) STRAIN_LOOP {
        const Vector power = within(part, exp_or_zero(hn::Sub(load(values, part), splat(peak))), 0);
        store(power, powers, part);
        sum = hn::Add(sum, power);
      });
      total += sum_of(sum);
    }
    loss += std::log(total) + peak - widen(values[labels[row]]);
    if (!gradient_scale) return;
    powers[labels[row]] = static_cast<float>(powers[labels[row]] - total);
    const Vector scale = splat(static_cast<float>(*gradient_scale / total));
    for_each_part(0, rows.width,
                  [&](Part part) STRAIN_LOOP { store(hn::Mul(load(powers, part), scale), values, part); });
  });
  return loss;
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {
namespace {

int64_t rows_per_chunk(const Rows& rows) { return std::max<int64_t>(4, (1 << 15) / rows.width); }

// Runs kernel(rows, arguments..., chunk) over all the rows.
template <class Kernel, class... Arguments>
void run(Kernel kernel, const Rows& rows, const Arguments&... arguments) {
  for_each_chunk(rows.count, rows_per_chunk(rows),
                 [&](const Chunk& chunk) { kernel(rows, arguments..., chunk); });
}

}  // namespace

HWY_EXPORT(normalize_chunk);
HWY_EXPORT(normalize_backward_chunk);
HWY_EXPORT(rotate_chunk);
HWY_EXPORT(dropout_add_chunk);
HWY_EXPORT(activate_chunk);
HWY_EXPORT(activate_backward_chunk);
HWY_EXPORT(cross_entropy_chunk);

void normalize(const Rows& rows, const void* x, const Norm& norm, void* y) {
  run(HWY_DYNAMIC_DISPATCH(normalize_chunk), rows, x, norm, y);
}

void normalize_backward(const Rows& rows, const void* x, const Norm& norm, const void* dy, void* dx,
                        float* dweight) {
  const int64_t chunk_rows = std::max<int64_t>(32, rows_per_chunk(rows));
  const int64_t chunks = chunk_count(rows.count, chunk_rows);
  std::vector<float> parts(chunks * rows.width);
  for_each_chunk(rows.count, chunk_rows, [&](const Chunk& chunk) {
    float* part = &parts[chunk.index * rows.width];
    HWY_DYNAMIC_DISPATCH(normalize_backward_chunk)(rows, x, norm, dy, dx, part, chunk);
  });
  for (int64_t index = 0; index < chunks; ++index) {
    accumulate(dweight, &parts[index * rows.width], DType::kFp32, rows.width, index == 0);
  }
}

void rotate(const Rows& rows, const void* x, const Rotation& rotation, void* y) {
  run(HWY_DYNAMIC_DISPATCH(rotate_chunk), rows, x, rotation, y);
}

void dropout_add(const Rows& rows, const void* x, const void* residual, const Dropout& dropout, void* y) {
  run(HWY_DYNAMIC_DISPATCH(dropout_add_chunk), rows, x, residual, dropout, y);
}

void activate(const Rows& rows, const void* x, Activation activation, const Dropout& dropout, void* y) {
  run(HWY_DYNAMIC_DISPATCH(activate_chunk), rows, x, activation, dropout, y);
}

void activate_backward(const Rows& rows, const void* x, Activation activation, const Dropout& dropout,
                       const void* dy, void* dx) {
  run(HWY_DYNAMIC_DISPATCH(activate_backward_chunk), rows, x, activation, dropout, dy, dx);
}

double cross_entropy(const Rows& rows, void* logits, const int64_t* labels,
                     std::optional<float> gradient_scale) {
  return sum_over_chunks(rows.count, rows_per_chunk(rows), [&](const Chunk& chunk) {
    return HWY_DYNAMIC_DISPATCH(cross_entropy_chunk)(rows, logits, labels, gradient_scale, chunk);
  });
}

}  // namespace strain::cpu
#endif
