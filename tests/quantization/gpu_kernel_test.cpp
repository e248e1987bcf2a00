// Runs the GPU's dequantizer, compiled for the host under ASan and UBSan. Every array has its exact size.
#include "tests/quantization/packed.h"
#include "tests/support/catch.h"
#include "tests/unit/compute/values.h"
#include "trainer/kernels/cpu/dequantize.h"
#include "trainer/kernels/cuda/dequantize.h"
#include "trainer/kernels/cuda/shard.h"

// The .cu files call this besides their kernels.
const char* cudaGetErrorString(cudaError_t) { return "an error"; }

namespace strain::test {

TEMPLATE_TEST_CASE("A GPU dequantizes to the bits that the CPU gives", "", float, Bf16, Fp16) {
  using four_bit::Stack;
  Stack stack =
      GENERATE(Stack{{}, 200, 200, {168, 8, 96}, {168, 8, 96}}, Stack{{}, 301, 304, {61, 7}, {64, 8}},
               Stack{{}, 16, 16, {3, 9}, {8, 16}}, Stack{{}, 7, 7, {5, 3}, {5, 3}});
  stack.quantization =
      GENERATE(Quantization{FourBitType::kNf4, true}, Quantization{FourBitType::kFp4, false});
  std::vector<uint8_t> groups;
  for (const int64_t rows : stack.rows) {
    if (rows == 0) break;
    const auto own = packed(stack.quantization, normal_values<float>(rows * stack.columns, rows));
    groups.insert(groups.end(), own.begin(), own.end());
  }
  groups.shrink_to_fit();
  const int64_t numel = stack.total_rows() * stack.padded_columns;
  std::vector<TestType> expected = normal_values<TestType>(numel, 1),
                        found = normal_values<TestType>(numel, 2);
  cpu::dequantize(stack, groups.data(), kDTypeOf<TestType>, expected.data());
  cuda::dequantize(stack, groups.data(), kDTypeOf<TestType>, found.data());
  CHECK(std::memcmp(found.data(), expected.data(), numel * sizeof(TestType)) == 0);
}

}  // namespace strain::test
