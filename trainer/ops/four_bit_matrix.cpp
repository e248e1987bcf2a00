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

FourBitMatrix FourBitMatrix::repeats(int64_t first, int64_t count) const {
  const int64_t each = stack.single().total_groups() * four_bit::group_bytes(stack.quantization.nested);
  FourBitMatrix part{bytes.narrow(0, first * each, count * each), stack, precision};
  part.stack.repeats = count;
  return part;
}

}  // namespace strain
