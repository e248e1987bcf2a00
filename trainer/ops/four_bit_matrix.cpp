#include "trainer/ops/four_bit_matrix.h"

#include "trainer/kernels/cpu/dequantize.h"
#include "trainer/kernels/cuda/dequantize.h"
#include "trainer/ops/dtype.h"

namespace strain {

at::Tensor FourBitMatrix::dequantized() const {
  at::Tensor matrix = bytes.new_empty({stack.total_rows(), stack.padded_columns}, scalar_type_of(precision));
  (bytes.is_cpu() ? cpu::dequantize : cuda::dequantize)(stack, bytes.const_data_ptr<uint8_t>(), precision,
                                                        matrix.data_ptr());
  return matrix;
}

}  // namespace strain
