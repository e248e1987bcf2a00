// Launches the CUDA kernels of kernels/reduction.h on a stream, which must be a CudaStream.
#pragma once

#include "runtime/stream.h"
#include "trainer/kernels/reduction.h"

namespace strain {

void sum_terms_on_gpu(const TermSum& sum, Stream& stream);
void convert_rows_on_gpu(const RowConversion& conversion, Stream& stream);

}  // namespace strain
