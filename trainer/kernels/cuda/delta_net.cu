#include "trainer/kernels/cuda/delta_net.h"
#include "trainer/kernels/cuda/row_bodies.h"
#include "trainer/kernels/cuda/team.cuh"

namespace strain::cuda {
namespace {

constexpr int kDeltaThreads = 128;

// The convolution's kernels have one thread for each N columns of each line of their result.
struct Place {
  int64_t line, column;
};

template <int N>
__device__ Place place_in(int64_t width) {
  const int64_t first = (int64_t{blockIdx.x} * kDeltaThreads + threadIdx.x) * N;
  return {first / width, first % width};
}

template <int N>
__device__ void add_products(Pack<float, N>& sums, const Pack<float, N>& a, const Pack<float, N>& b) {
  for (int i = 0; i < N; ++i) sums.at[i] += a.at[i] * b.at[i];
}

template <class T, int N>
__global__ void convolve_kernel(const Convolve k) {
  const int64_t width = k.rows.width;
  const auto [row, column] = place_in<N>(width);
  if (row >= k.rows.count) return;
  Pack<float, N> sums{};
  for (int64_t lag = 0; lag < k.tap_count; ++lag) {
    const int64_t other = k.backward ? row + lag : row - lag, later = k.backward ? other : row;
    if (later >= k.rows.count || k.positions[later] < lag) break;
    add_products(sums, load<T, N>(k.x, other * width + column),
                 load<T, N>(k.taps, (k.tap_count - 1 - lag) * width + column));
  }
  store<T>(sums, k.y, row * width + column);
}

template <class T, int N>
__global__ void tap_gradient_kernel(const ConvolveTapGradient k) {
  const int64_t width = k.rows.width;
  const auto [line, column] = place_in<N>(width);
  const int64_t first = line / k.tap_count * k.kBlockRows, lag = k.tap_count - 1 - line % k.tap_count;
  if (first >= k.rows.count) return;
  Pack<float, N> sums{};
  for (int64_t row = first; row < first + k.kBlockRows && row < k.rows.count; ++row) {
    if (k.positions[row] < lag) continue;
    add_products(sums, load<T, N>(k.dy, row * width + column), load<T, N>(k.x, (row - lag) * width + column));
  }
  store<float>(sums, k.sums, line * width + column);
}

template <class T, int N>
__global__ void convolve_step_kernel(const ConvolveStep k) {
  const int64_t width = k.rows.width, kept = k.tap_count - 1;
  const auto [row, column] = place_in<N>(width);
  if (row >= k.rows.count) return;
  Pack<float, N> sums{};
  for (int64_t tap = 0; tap <= kept; ++tap) {
    const int64_t first = (row * kept + tap) * width + column;
    const auto values = tap < kept ? load<T, N>(k.history, first) : load<T, N>(k.x, row * width + column);
    add_products(sums, values, load<T, N>(k.taps, tap * width + column));
    if (tap > 0) store<T>(values, k.history, first - width);
  }
  store<T>(sums, k.y, row * width + column);
}

// A block has one head of one sequence, and a thread has whole columns of its state. Each thread finds the
// lengths of the query and the key by itself, which costs nothing beside reading the state.
template <class T>
__global__ void delta_step_kernel(const DeltaStep k) {
  const DeltaHeads& heads = k.heads;
  const int64_t row = blockIdx.x / heads.value_heads, head = blockIdx.x % heads.value_heads;
  const T* input = static_cast<const T*>(k.input) + row * k.rows.width;
  const T *query = input + head / heads.group() * heads.key_width, *key = query + heads.key_columns();
  const T* value = input + 2 * heads.key_columns() + head * heads.value_width;
  const float* gates = k.gates + 2 * row * heads.value_heads + head;
  const float decay = expf(gates[0]), beta = gates[heads.value_heads];
  for (int64_t column = threadIdx.x; column < heads.value_width; column += kDeltaThreads) {
    float* state = k.states + blockIdx.x * heads.key_width * heads.value_width + column;
    float query_squares = kDeltaNormEpsilon, key_squares = kDeltaNormEpsilon, recalled = 0, output = 0;
    for (int64_t i = 0; i < heads.key_width; ++i) {
      query_squares += widen(query[i]) * widen(query[i]);
      key_squares += widen(key[i]) * widen(key[i]);
      recalled += widen(key[i]) * state[i * heads.value_width];
    }
    const float key_scale = 1 / sqrtf(key_squares);
    const float written = key_scale * beta * (widen(value[column]) - decay * key_scale * recalled);
    for (int64_t i = 0; i < heads.key_width; ++i) {
      float& element = state[i * heads.value_width];
      element = decay * element + widen(key[i]) * written;
      output += widen(query[i]) * element;
    }
    narrow(output / sqrtf(query_squares * static_cast<float>(heads.key_width)),
           static_cast<T*>(k.output)[blockIdx.x * heads.value_width + column]);
  }
}

// A block has one matrix. Each thread finds a column of the inverse by forward substitution, in registers.
__global__ void __launch_bounds__(kDeltaChunkRows) invert_triangles_kernel(float* matrices) {
  constexpr int kSize = kDeltaChunkRows;
  __shared__ float lower[kSize][kSize];
  const auto own = static_cast<int>(threadIdx.x);
  float* matrix = matrices + int64_t{blockIdx.x} * kSize * kSize;
  for (int row = 0; row < kSize; ++row) lower[row][own] = matrix[row * kSize + own];
  __syncthreads();
  float column[kSize];
#pragma unroll
  for (int row = 0; row < kSize; ++row) {
    float element = row == own ? 1.0F : 0.0F;
#pragma unroll
    for (int i = 0; i < row; ++i) element -= lower[row][i] * column[i];
    matrix[row * kSize + own] = column[row] = element;
  }
}

// Calls use(T{}, std::integral_constant<int, N>{}, blocks) for a result of `lines` lines. N is 1 if the
// arrays are not aligned for wide loads.
template <class Use>
void with_packs(const Rows& rows, int64_t lines, std::initializer_list<const void*> arrays, Use use) {
  const auto blocks = [&](int64_t pack) {
    return (lines * rows.width / pack + kDeltaThreads - 1) / kDeltaThreads;
  };
  with_type(rows.dtype, [&](auto type) {
    using Whole = std::integral_constant<int, kPackBytes / sizeof type>;
    aligned(rows, rows.width, arrays) ? use(type, Whole{}, blocks(Whole::value))
                                      : use(type, std::integral_constant<int, 1>{}, blocks(1));
  });
}

}  // namespace

void run(const Convolve& k) {
  with_packs(k.rows, k.rows.count, {k.x, k.taps, k.y}, [&](auto type, auto pack, int64_t blocks) {
    launch_teams<convolve_kernel<decltype(type), decltype(pack)::value>, 1>(blocks, kDeltaThreads, k);
  });
}

void run(const ConvolveTapGradient& k) {
  with_packs(
      k.rows, k.blocks() * k.tap_count, {k.x, k.dy, k.sums}, [&](auto type, auto pack, int64_t blocks) {
        launch_teams<tap_gradient_kernel<decltype(type), decltype(pack)::value>, 1>(blocks, kDeltaThreads, k);
      });
}

void run(const ConvolveStep& k) {
  with_packs(k.rows, k.rows.count, {k.x, k.taps, k.history, k.y}, [&](auto type, auto pack, int64_t blocks) {
    launch_teams<convolve_step_kernel<decltype(type), decltype(pack)::value>, 1>(blocks, kDeltaThreads, k);
  });
}

void run(const DeltaStep& k) {
  with_type(k.rows.dtype, [&](auto type) {
    launch_teams<delta_step_kernel<decltype(type)>, 1>(k.rows.count * k.heads.value_heads, kDeltaThreads, k);
  });
}

void invert_unit_triangles(float* matrices, int64_t count) {
  launch_teams<invert_triangles_kernel, 1>(count, kDeltaChunkRows, matrices);
}

}  // namespace strain::cuda
