#include "trainer/models/costs/experts.h"

namespace strain {
namespace {

// A choice has four int64 indices, and its weight before and after it is normalized.
constexpr double kBytesPerChoice = 4 * sizeof(int64_t) + 2 * kFp32Bytes;

// Returns the temporary bytes of multiplying `rows` rows by the experts' matrices of [out, in].
double grouped_product_bytes(const PassSizes& pass, double count, double rows, double in, double out) {
  if (!pass.work.backend.has_grouped_gemm) return pass.layer_product(rows / count, in, out);
  // ATen's grouped GEMM takes all the dequantized matrices at once, and returns their gradient in a new
  // tensor.
  return pass.dequantizes || pass.trains_matrices ? pass.tensor(count * out, in) : 0;
}

}  // namespace

PartCost experts_cost(int64_t width, int64_t hidden, int64_t count, int64_t chosen) {
  const auto memory = [=](const PassSizes& pass) {
    const double rows = pass.tokens.count * to_real(chosen), experts = to_real(count),
                 inner = to_real(hidden);
    const double states = pass.tensor(rows, pass.width);
    // The activation's input is saved, and later overwritten with its gradient.
    const double kept =
        pass.tensor(rows, 2 * inner) + pass.tokens.count * experts * kFp32Bytes + rows * kBytesPerChoice;
    const double in_gate_up = grouped_product_bytes(pass, experts, rows, pass.width, 2 * inner);
    const double in_down =
        pass.tensor(rows, inner) + grouped_product_bytes(pass, experts, rows, inner, pass.width);
    return Footprint{kept, states + std::max(in_gate_up, in_down)};
  };
  return {.memory = memory, .matrix_numel = (count + 3 * chosen * hidden) * width};
}

}  // namespace strain
