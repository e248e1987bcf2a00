// The passes of kernels/reduction.h. Each is issued to `stream` and returns the launch's status.
#pragma once

#include <cuda_runtime_api.h>

#include "trainer/kernels/reduction.h"

namespace strain::cuda {

// Of a 16-bit type.
cudaError_t sum_terms(const TermSum& sum, cudaStream_t stream);

cudaError_t convert_rows(const RowConversion& conversion, cudaStream_t stream);

}  // namespace strain::cuda
