#include "trainer/kernels/cpu/shard.h"

#include "trainer/kernels/cpu/processor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/shard.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strain::cpu::HWY_NAMESPACE {

// The vector version of adam_update() in element.h. The arguments are passed by value so that the compiler
// knows that stores cannot alias them.
template <class Gradient, class Out>
void adam_typed(const AdamStep step, const AdamArrays arrays, const Chunk chunk) {
  for_each_part(chunk.begin, chunk.end, [&](Part part) STRAIN_LOOP {
    Vector weight = load(arrays.master, part);
    Vector gradient = load(static_cast<const Gradient*>(arrays.gradient), part);
    gradient = hn::MulAdd(gradient, splat(step.gradient_scale), hn::Mul(weight, splat(step.coupled_decay)));
    Vector mean = hn::MulAdd(load(arrays.mean, part), splat(step.beta1),
                             hn::Mul(gradient, splat(step.one_minus_beta1)));
    mean = hn::IfThenZeroElse(hn::Lt(hn::Abs(mean), splat(FLT_MIN)), mean);
    const Vector variance = hn::MulAdd(load(arrays.variance, part), splat(step.beta2),
                                       hn::Mul(hn::Mul(gradient, gradient), splat(step.one_minus_beta2)));
    const Vector denominator =
        hn::MulAdd(hn::Sqrt(variance), splat(step.denominator_correction), splat(step.epsilon));
    weight = hn::NegMulAdd(splat(step.step_size), hn::Div(mean, denominator),
                           hn::Mul(weight, splat(step.weight_kept)));
    store(mean, arrays.mean, part);
    store(variance, arrays.variance, part);
    store(weight, arrays.master, part);
    store(weight, static_cast<Out*>(arrays.weights_out), part);
  });
}

void adam_chunk(const AdamStep& step, const AdamArrays& arrays, const Chunk& chunk) {
  with_type(arrays.gradient_dtype, [&]<class Gradient>(Gradient) {
    with_type(arrays.weights_dtype, [&]<class Out>(Out) { adam_typed<Gradient, Out>(step, arrays, chunk); });
  });
}

void accumulate_chunk(float* sum, const void* values, DType dtype, bool restart, const Chunk& chunk) {
  with_type(dtype, [&]<class T>(T) HWY_ATTR {
    for_each_part(chunk.begin, chunk.end, [=](Part part) STRAIN_LOOP {
      const Vector addend = load(static_cast<const T*>(values), part);
      store(restart ? addend : hn::Add(addend, load(sum, part)), sum, part);
    });
  });
}

double squared_norm_chunk(const void* values, DType dtype, const Chunk& chunk) {
  // Only short runs are summed in fp32, which keeps the rounding error small. The runs are added in fp64.
  const int64_t run = 64 * lanes();
  return with_type(dtype, [&]<class T>(T) HWY_ATTR {
    double total = 0;
    for (int64_t begin = chunk.begin; begin < chunk.end; begin += run) {
      Vector sum = zeros();
      for_each_part(begin, std::min(begin + run, chunk.end), [&](Part part) STRAIN_LOOP {
        const Vector value = load(static_cast<const T*>(values), part);
        sum = hn::MulAdd(value, value, sum);
      });
      total += sum_of(sum);
    }
    return total;
  });
}

}  // namespace strain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strain::cpu {
namespace {

constexpr int64_t kChunkNumel = 1 << 16;

}  // namespace

HWY_EXPORT(adam_chunk);
HWY_EXPORT(accumulate_chunk);
HWY_EXPORT(squared_norm_chunk);

void adam(const AdamStep& step, const AdamArrays& arrays) {
  for_each_chunk(arrays.numel, kChunkNumel, [&](const Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(adam_chunk)(step, arrays, chunk);
  });
}

void accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart) {
  for_each_chunk(numel, kChunkNumel, [&](const Chunk& chunk) {
    HWY_DYNAMIC_DISPATCH(accumulate_chunk)(sum, values, dtype, restart, chunk);
  });
}

double squared_norm(const void* values, DType dtype, int64_t numel) {
  return sum_over_chunks(numel, kChunkNumel, [&](const Chunk& chunk) {
    return HWY_DYNAMIC_DISPATCH(squared_norm_chunk)(values, dtype, chunk);
  });
}

}  // namespace strain::cpu
#endif
