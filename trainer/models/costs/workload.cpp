#include "trainer/models/costs/workload.h"

#include "trainer/ops/dtype.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/product.h"

namespace strain {

Backend backend_for(DType precision, bool on_gpu) {
  const at::ScalarType type = scalar_type_of(precision);
  constexpr double kLargeSide = 1 << 16;
  if (!on_gpu) return {.product_bytes = ops::product_scratch_bytes(kLargeSide, kLargeSide, kLargeSide, type)};
  return {.on_gpu = true,
          .has_flash = ops::has_flash_attention(),
          .has_grouped_gemm = ops::grouped_gemm_serves(type, 1)};
}

}  // namespace strain
