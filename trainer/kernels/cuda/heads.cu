#include <cmath>

#include "trainer/kernels/cuda/heads.h"
#include "trainer/kernels/cuda/pack.h"
#include "trainer/kernels/cuda/team.cuh"
#include "trainer/kernels/element.h"

namespace strain::cuda {
namespace {

constexpr int kHeadThreads = 128, kPairs = RotateHeads::kPairs;

using Values = Pack<float, kPairs>;

// A thread's elements from the two halves of a head.
struct Pairs {
  Values low, high;
};

// The work of one thread: the same pairs of the same head, in each of its team's rows.
class HeadPart {
 public:
  __device__ HeadPart(const RotateHeads& k, int heads_in_row)
      : half_(static_cast<int>(k.head_width / 2)), lanes_(half_ / kPairs) {
    const int64_t thread = int64_t{blockIdx.x} * kHeadThreads + threadIdx.x;
    const auto member = static_cast<int>(thread % (heads_in_row * lanes_));
    team = thread / (heads_in_row * lanes_);
    head = member / lanes_;
    first_pair = member % lanes_ * kPairs;
  }

  // `start` is the index of the head's first element.
  template <class T>
  __device__ Pairs read(const void* array, int64_t start) const {
    return {load<T, kPairs>(array, start + first_pair), load<T, kPairs>(array, start + first_pair + half_)};
  }

  template <class T>
  __device__ void write(const Pairs& pairs, void* array, int64_t start) const {
    store<T>(pairs.low, array, start + first_pair);
    store<T>(pairs.high, array, start + first_pair + half_);
  }

  // Returns the mean of a x b over the head. Every thread of the warp must call it.
  __device__ float mean_product(const Pairs& a, const Pairs& b) const {
    float sum = 0;
    for (int i = 0; i < kPairs; ++i) sum += a.low.at[i] * b.low.at[i] + a.high.at[i] * b.high.at[i];
    for (int distance = lanes_ / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    return sum / static_cast<float>(2 * half_);
  }

  __device__ void rotate(Pairs& pairs, const RotateHeads& k, int64_t row, float direction) const {
    const Values cosines = load<float, kPairs>(k.cosines, row * half_ + first_pair);
    const Values sines = load<float, kPairs>(k.sines, row * half_ + first_pair);
    for (int i = 0; i < kPairs; ++i) {
      const float sine = direction * sines.at[i], low = pairs.low.at[i];
      pairs.low.at[i] = low * cosines.at[i] - pairs.high.at[i] * sine;
      pairs.high.at[i] = low * sine + pairs.high.at[i] * cosines.at[i];
    }
  }

  int64_t team;
  int head, first_pair;

 private:
  int half_, lanes_;
};

// Returns function(a, b) for each element.
template <class Function>
__device__ Pairs for_each_element(const Pairs& a, const Pairs& b, Function function) {
  Pairs result;
  for (int i = 0; i < kPairs; ++i) {
    result.low.at[i] = function(a.low.at[i], b.low.at[i]);
    result.high.at[i] = function(a.high.at[i], b.high.at[i]);
  }
  return result;
}

template <class T>
__device__ Pairs weight_of(const RotateHeads& k, const HeadPart& part) {
  return part.read<T>(part.head < k.heads ? k.query_weight : k.key_weight, 0);
}

// In both kernels, a thread that has no row or no norm still takes part in its warp's sums. The result of the
// norm is rounded before it is rotated, as it is between two kernels.
template <class T, bool normalizes>
__global__ void __launch_bounds__(kHeadThreads) rotate_heads_kernel(const RotateHeads k, int heads_in_row) {
  const HeadPart part(k, heads_in_row);
  const bool has_row = part.team < k.rows.count, rotates = has_row && part.head < k.heads + k.key_heads;
  const int64_t start = part.team * k.rows.width + part.head * k.head_width;
  Pairs x = has_row ? part.read<T>(k.x, start) : Pairs{};
  if constexpr (normalizes) {
    const float scale = 1 / sqrtf(part.mean_product(x, x) + k.epsilon);
    if (rotates) {
      x = for_each_element(x, weight_of<T>(k, part), [&](float value, float weight) {
        return rounded_to<T>(value * scale * (k.offset + weight));
      });
    }
  }
  if (rotates) part.rotate(x, k, part.team, 1);
  if (has_row) part.write<T>(x, k.out, start);
}

// The norm's gradient is (g - n * mean(g * n)) * scale, as in norm.cu.
template <class T, bool normalizes>
__global__ void __launch_bounds__(kHeadThreads)
    rotate_heads_backward_kernel(const RotateHeads k, int heads_in_row) {
  const HeadPart part(k, heads_in_row);
  const int64_t rotated_heads = k.heads + k.key_heads;
  const bool is_query = part.head < k.heads, is_value = part.head >= rotated_heads;
  const void* const given = is_query ? k.dq.start : is_value ? k.dv.start : k.dk.start;
  const int64_t stride = is_query ? k.dq.stride : is_value ? k.dv.stride : k.dk.stride;
  const int64_t column = (part.head - (is_query ? 0 : is_value ? rotated_heads : k.heads)) * k.head_width;
  Pairs sums{};
  for (int64_t first_row = 0; first_row < k.rows.count; first_row += k.teams) {
    const int64_t row = first_row + part.team, start = row * k.rows.width + part.head * k.head_width;
    const bool has_row = part.team < k.teams && row < k.rows.count, rotates = has_row && !is_value;
    Pairs dy = has_row ? part.read<T>(given, row * stride + column) : Pairs{};
    if (rotates) part.rotate(dy, k, row, -1);
    if constexpr (normalizes) {
      const Pairs x = rotates ? part.read<T>(k.x, start) : Pairs{};
      const float scale = 1 / sqrtf(part.mean_product(x, x) + k.epsilon);
      const Pairs g = for_each_element(
          dy, weight_of<T>(k, part), [&](float value, float weight) { return value * (k.offset + weight); });
      const float along = part.mean_product(g, x) * scale * scale;
      if (rotates) {
        const Pairs terms = for_each_element(dy, x, [&](float a, float b) { return a * b * scale; });
        sums = for_each_element(sums, terms, [](float sum, float term) { return sum + term; });
        dy = for_each_element(g, x, [&](float a, float b) { return (a - b * along) * scale; });
      }
    }
    if (has_row) part.write<T>(dy, k.out, start);
  }
  if (normalizes && k.weight_sums != nullptr && part.team < k.teams && !is_value)
    part.write<float>(sums, k.weight_sums, (part.team * rotated_heads + part.head) * k.head_width);
}

template <class T, bool normalizes>
cudaError_t launch_heads(const RotateHeads& k) {
  const auto heads_in_row = static_cast<int>(k.heads + (k.out == k.x ? 1 : 2) * k.key_heads);
  const int64_t threads =
      (k.is_backward() ? k.teams : k.rows.count) * heads_in_row * (k.head_width / 2 / kPairs);
  const auto blocks = static_cast<unsigned>((threads + kHeadThreads - 1) / kHeadThreads);
  return k.is_backward()
             ? launch<rotate_heads_backward_kernel<T, normalizes>>(blocks, kHeadThreads, nullptr, k,
                                                                   heads_in_row)
             : launch<rotate_heads_kernel<T, normalizes>>(blocks, kHeadThreads, nullptr, k, heads_in_row);
}

}  // namespace

void run(const RotateHeads& kernel) {
  if (kernel.rows.count == 0) return;
  check_launch(with_type(kernel.rows.dtype, [&](auto type) {
    using T = decltype(type);
    return kernel.normalizes() ? launch_heads<T, true>(kernel) : launch_heads<T, false>(kernel);
  }));
}

}  // namespace strain::cuda
