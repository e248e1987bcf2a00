#include <stdexcept>

#include "trainer/kernels/cuda/dequantize.h"

namespace strain::cuda {

void dequantize(const four_bit::Stack& /*stack*/, const uint8_t* /*packed*/, DType /*dtype*/, void* /*out*/) {
  throw std::logic_error("a build without CUDA has a tensor on a GPU");
}

}  // namespace strain::cuda
