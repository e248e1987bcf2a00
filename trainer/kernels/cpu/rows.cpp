#include "trainer/kernels/cpu/rows.h"

#include <vector>

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/activation-inl.h"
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
