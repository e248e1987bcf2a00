#include <stdexcept>

#include "trainer/kernels/cuda/rows.h"

namespace strain::cuda {

void run(const RowKernel& /*kernel*/) {
  throw std::logic_error("a build without CUDA has a tensor on a GPU");
}

}  // namespace strain::cuda
