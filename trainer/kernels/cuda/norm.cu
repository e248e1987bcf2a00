#include "trainer/kernels/cuda/norm.h"
#include "trainer/kernels/cuda/row_bodies.h"
#include "trainer/kernels/cuda/team.cuh"

namespace strain::cuda {
namespace {

// Each kernel reads a row twice, and the second time it comes from the cache.
template <class T, int N>
__global__ void __launch_bounds__(kMaxThreads) rms_norm_kernel(const RmsNorm k) {
  const Team team = this_team();
  const int64_t start = blockIdx.x * k.rows.width;
  float squares = 0;
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    Pack<float, N> x = load<T, N>(k.x, start + column);
    if (k.addend != nullptr) {
      const Pack<float, N> addend = load<T, N>(k.addend, start + column);
      for (int i = 0; i < N; ++i) x.at[i] = rounded_to<T>(x.at[i] + addend.at[i]);
      store<T>(x, k.sum, start + column);
    }
    for (int i = 0; i < N; ++i) squares += x.at[i] * x.at[i];
  }
  const float scale = 1 / sqrtf(team.sum(squares) / static_cast<float>(k.rows.width) + k.epsilon);
  for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
    Pack<float, N> x = load<T, N>(k.addend != nullptr ? k.sum : k.x, start + column);
    const Pack<float, N> weight = load<T, N>(k.weight, column);
    for (int i = 0; i < N; ++i) x.at[i] = x.at[i] * scale * (k.offset + weight.at[i]);
    store<T>(x, k.out, start + column);
  }
}

// Computes dx = (g - n * mean(g * n)) * scale, where n is the normalized row and g = dy * (offset + weight).
template <class T, int N>
__global__ void __launch_bounds__(kMaxThreads) rms_norm_backward_kernel(const RmsNorm k) {
  const Team team = this_team();
  const auto width = static_cast<float>(k.rows.width);
  const int64_t own_sums = blockIdx.x * k.rows.width;
  for (int64_t row = blockIdx.x; row < k.rows.count; row += k.teams) {
    const int64_t start = row * k.rows.width;
    float squares = 0, dot = 0;
    for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
      const Pack<float, N> x = load<T, N>(k.x, start + column), dy = load<T, N>(k.dy, start + column);
      const Pack<float, N> weight = load<T, N>(k.weight, column);
      for (int i = 0; i < N; ++i) {
        squares += x.at[i] * x.at[i];
        dot += x.at[i] * dy.at[i] * (k.offset + weight.at[i]);
      }
    }
    const float scale = 1 / sqrtf(team.sum(squares) / width + k.epsilon),
                along = team.sum(dot) * scale / width;
    for (int column = team.member * N; column < k.rows.width; column += team.size * N) {
      Pack<float, N> x = load<T, N>(k.x, start + column), sums{}, addend{};
      const Pack<float, N> dy = load<T, N>(k.dy, start + column), weight = load<T, N>(k.weight, column);
      if (k.addend != nullptr) addend = load<T, N>(k.addend, start + column);
      if (k.weight_sums != nullptr && row >= k.teams) sums = load<float, N>(k.weight_sums, own_sums + column);
      for (int i = 0; i < N; ++i) {
        const float normalized = x.at[i] * scale;
        sums.at[i] += dy.at[i] * normalized;
        x.at[i] = (dy.at[i] * (k.offset + weight.at[i]) - normalized * along) * scale + addend.at[i];
      }
      store<T>(x, k.out, start + column);
      if (k.weight_sums != nullptr) store<float>(sums, k.weight_sums, own_sums + column);
    }
  }
}

template <class T, int N>
void launch_norm(const RmsNorm& k) {
  k.dy == nullptr ? launch_teams<rms_norm_kernel<T, N>, N>(k.rows.count, k.rows.width, k)
                  : launch_teams<rms_norm_backward_kernel<T, N>, N>(k.teams, k.rows.width, k);
}

}  // namespace

void run(const RmsNorm& kernel) {
  const bool packs = aligned(
      kernel.rows, kernel.rows.width,
      {kernel.x, kernel.weight, kernel.out, kernel.dy, kernel.weight_sums, kernel.addend, kernel.sum});
  with_type(kernel.rows.dtype, [&](auto type) {
    using T = decltype(type);
    packs ? launch_norm<T, kPackBytes / sizeof(T)>(kernel) : launch_norm<T, 1>(kernel);
  });
}

}  // namespace strain::cuda
