#include "runtime/cuda/cuda_stream.h"
#include "trainer/kernels/cuda/reduction.h"
#include "trainer/zero/reduction_math.h"

namespace strain {

void sum_terms_on_gpu(const TermSum& sum, Stream& stream) {
  check_cuda(cuda::sum_terms(sum, dynamic_cast<CudaStream&>(stream).handle()),
             "launch the sum of the ranks' gradients");
}

void convert_rows_on_gpu(const RowConversion& conversion, Stream& stream) {
  check_cuda(cuda::convert_rows(conversion, dynamic_cast<CudaStream&>(stream).handle()),
             "launch the conversion of the gradients");
}

}  // namespace strain
