#include <stdexcept>

#include "trainer/kernels/cuda/heads.h"
#include "trainer/kernels/cuda/norm.h"
#include "trainer/kernels/cuda/rows.h"

namespace strain::cuda {

void run(const RowKernel& /*kernel*/) {
  throw std::logic_error("a build without CUDA has a tensor on a GPU");
}

void run(const RmsNorm& /*kernel*/) { run(RowKernel()); }
void run(const RotateHeads& /*kernel*/) { run(RowKernel()); }

}  // namespace strain::cuda
