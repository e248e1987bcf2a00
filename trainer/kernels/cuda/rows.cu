#include "trainer/kernels/cuda/row_bodies.h"
#include "trainer/kernels/cuda/rows.h"
#include "trainer/kernels/cuda/team.cuh"

namespace strain::cuda {
namespace {

template <class Kernel, class T, int N>
__global__ void __launch_bounds__(kMaxThreads) row_kernel(const Kernel kernel) {
  run_row<T, N>(kernel, blockIdx.x, this_team());
}

}  // namespace

void run(const RowKernel& any) {
  specialize(any, [](auto kernel, auto type, auto count) {
    constexpr int kCount = decltype(count)::value;
    launch_teams<row_kernel<decltype(kernel), decltype(type), kCount>, kCount>(kernel.rows.count,
                                                                               kernel.rows.width, kernel);
  });
}

}  // namespace strain::cuda
