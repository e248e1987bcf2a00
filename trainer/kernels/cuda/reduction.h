// The GPU kernels for kernels/reduction.h. Each function launches on `stream` and returns the launch's
// status.
#pragma once

#include <cuda_runtime_api.h>

#include "trainer/kernels/reduction.h"

namespace strain::cuda {

// `sum.dtype` must be bf16 or fp16.
cudaError_t sum_terms(const TermSum& sum, cudaStream_t stream);

cudaError_t convert_rows(const RowConversion& conversion, cudaStream_t stream);

}  // namespace strain::cuda
