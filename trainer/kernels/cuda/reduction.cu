#include "trainer/kernels/cuda/launch.cuh"
#include "trainer/kernels/cuda/reduction.h"

namespace strain::cuda {
namespace {

constexpr int kPacksInBlock = 256;

// Each thread handles one pack. The reduction's buffers have a bounded size, so the grid cannot get too
// large.
unsigned blocks_of_packs(int64_t numel) { return (numel / kPackNumel + kPacksInBlock - 1) / kPacksInBlock; }

__device__ int64_t first_of_pack() {
  return (int64_t{blockIdx.x} * kPacksInBlock + threadIdx.x) * kPackNumel;
}

template <class T>
__global__ void sum_terms_kernel(TermSum sum) {
  if (first_of_pack() < sum.numel) sum_terms_at<T>(sum, first_of_pack());
}

template <class From, class To>
__global__ void convert_rows_kernel(RowConversion conversion) {
  if (first_of_pack() < conversion.rows * conversion.width)
    convert_rows_at<From, To>(conversion, first_of_pack());
}

}  // namespace

cudaError_t sum_terms(const TermSum& sum, cudaStream_t stream) {
  const unsigned blocks = blocks_of_packs(sum.numel);
  return sum.dtype == DType::kBf16 ? launch<sum_terms_kernel<Bf16>>(blocks, kPacksInBlock, stream, sum)
                                   : launch<sum_terms_kernel<Fp16>>(blocks, kPacksInBlock, stream, sum);
}

cudaError_t convert_rows(const RowConversion& conversion, cudaStream_t stream) {
  const unsigned blocks = blocks_of_packs(conversion.rows * conversion.width);
  return with_type(conversion.from_dtype, [&](auto from) {
    using From = decltype(from);
    return with_type(conversion.to_dtype, [&](auto to) {
      return launch<convert_rows_kernel<From, decltype(to)>>(blocks, kPacksInBlock, stream, conversion);
    });
  });
}

}  // namespace strain::cuda
