#include "trainer/models/costs/workload.h"

#include "trainer/ops/dtype.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/product.h"

namespace strain {

Backend backend_for(DType precision, bool on_gpu) {
  const at::ScalarType type = scalar_type_of(precision);
  constexpr double kLargeSide = 1 << 16;
  if (!on_gpu) return {.product_bytes = ops::product_scratch_bytes(kLargeSide, kLargeSide, kLargeSide, type)};
  int64_t widest = 256;
  while (widest > 0 && !ops::flash_serves(type, widest)) widest -= 8;
  return {.on_gpu = true, .widest_flash_head = widest, .has_grouped_gemm = ops::grouped_gemm_serves(type, 1)};
}

}  // namespace strain
