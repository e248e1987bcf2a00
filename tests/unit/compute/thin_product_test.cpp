#include "trainer/kernels/cpu/thin_product.h"

#include <random>

#include "tests/unit/compute/instruction_sets.h"
#include "trainer/kernels/element.h"

namespace strain::test {
namespace {

// Small whole numbers make every product and sum exact in fp32, so the result must be the exact one, rounded.
template <class T>
void check_thin_product(DType dtype, int64_t rows, int64_t columns, int64_t depth, bool has_bias) {
  std::mt19937 generator(0);
  const auto random_array = [&](int64_t count) {
    std::vector<T> values(count);
    for (T& value : values) narrow(static_cast<float>(generator() % 9) - 4, value);
    return values;
  };
  const std::vector<T> x = random_array(rows * depth), weights = random_array(columns * depth),
                       bias = random_array(columns);
  std::vector<float> expected(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    float sum = has_bias ? widen(bias[i % columns]) : 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += widen(x[i / columns * depth + k]) * widen(weights[i % columns * depth + k]);
    T rounded;
    narrow(sum, rounded);
    expected[i] = widen(rounded);
  }
  on_each_instruction_set([&] {
    std::vector<T> out = random_array(rows * columns);
    cpu::multiply_thin({rows, columns, depth, dtype, x.data(), weights.data(),
                        has_bias ? bias.data() : nullptr, out.data()});
    CHECK(std::ranges::equal(out, expected, {}, [](T value) { return widen(value); }));
  });
}

TEST_CASE("the GEMM for decoding is exact on whole numbers, at sizes around its tiles") {
  const DType dtype = GENERATE(DType::kFp32, DType::kBf16, DType::kFp16);
  const auto [rows, columns, depth] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{1, 1, 1}, {3, 13, 7}, {16, 96, 192}, {17, 97, 193}, {33, 205, 40}, {7, 11, 800}}));
  const int64_t m = rows, n = columns, k = depth;
  CAPTURE(dtype, m, n, k);
  with_type(dtype, [&]<class T>(T) { check_thin_product<T>(dtype, m, n, k, /*has_bias=*/m % 2 == 1); });
}

}  // namespace
}  // namespace strain::test
