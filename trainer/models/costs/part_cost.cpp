#include "trainer/models/costs/part_cost.h"

#include <cmath>

#include "trainer/ops/dtype.h"
#include "trainer/ops/product.h"

namespace strain {

// ATen's GPU allocator rounds large allocations up.
double PassSizes::tensor(double rows, double columns) const {
  constexpr double kLargeBytes = 10 << 20, kRoundBytes = 2 << 20;
  const double bytes = rows * columns * element_bytes();
  return on_gpu() && bytes > kLargeBytes ? std::ceil(bytes / kRoundBytes) * kRoundBytes : bytes;
}

// A GEMM's size decides whether it takes scratch memory, and the processor decides how much.
double PassSizes::product(double rows, double in, double out) const {
  const bool is_large = ops::product_scratch_bytes(rows, in, out, scalar_type_of(work.precision)) > 0;
  return is_large ? work.backend.product_bytes : 0;
}

double PassSizes::layer_product(double rows, double in, double out) const {
  return product(rows, in, out) + (dequantizes ? tensor(out, in) : 0);
}

PartCost kept_states_cost(int64_t count) {
  return {[states = to_real(count)](const PassSizes& pass) {
    return Footprint{.kept = states * pass.per_token(pass.width), .states = states};
  }};
}

}  // namespace strain
