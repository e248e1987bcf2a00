#include <stdexcept>

#include "trainer/kernels/cuda/delta_net.h"

namespace strain::cuda {
namespace {

[[noreturn]] void fail_without_cuda() {
  throw std::logic_error("a build without CUDA has a tensor on a GPU");
}

}  // namespace

void run(const Convolve& /*k*/) { fail_without_cuda(); }
void run(const ConvolveTapGradient& /*k*/) { fail_without_cuda(); }
void run(const ConvolveStep& /*k*/) { fail_without_cuda(); }
void run(const DeltaStep& /*k*/) { fail_without_cuda(); }
void invert_unit_triangles(float* /*matrices*/, int64_t /*count*/) { fail_without_cuda(); }

}  // namespace strain::cuda
