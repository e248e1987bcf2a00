// Runs the gated delta net's CUDA kernels, compiled for the host under ASan and UBSan. Every array has its
// exact size, so a thread that runs past an end or makes a misaligned vector load fails the test.
#include <cuda_runtime_api.h>

#include "tests/support/catch.h"
#include "tests/unit/compute/values.h"
#include "trainer/kernels/cpu/convolution.h"
#include "trainer/kernels/cpu/delta_rule.h"
#include "trainer/kernels/cuda/delta_net.h"

// The .cu files call this besides their kernels.
const char* cudaGetErrorString(cudaError_t) { return "an error"; }

namespace strain::test {
namespace {

// The two sides add in different orders, so they may round to neighbouring values.
template <class T>
void check_close(const std::vector<T>& found, const std::vector<T>& expected) {
  const float step = kDTypeOf<T> == DType::kBf16 ? 0x1p-7F : 0x1p-10F;
  int64_t apart = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const float wanted = widen(expected[i]);
    apart += !(std::abs(widen(found[i]) - wanted) <= (sizeof(T) == 2 ? step * std::abs(wanted) : 0) + 2e-5F);
  }
  CHECK(apart == 0);
}

// `describe` makes a kernel that writes to the two arrays that it is given, which begin as these.
template <class First, class Second, class Describe>
void compare(const std::vector<First>& first, const std::vector<Second>& second, Describe describe) {
  auto on_cpu = std::pair(first, second), on_gpu = on_cpu;
  cpu::run(describe(on_cpu.first.data(), on_cpu.second.data()));
  cuda::run(describe(on_gpu.first.data(), on_gpu.second.data()));
  check_close(on_gpu.first, on_cpu.first);
  check_close(on_gpu.second, on_cpu.second);
}

}  // namespace

TEMPLATE_TEST_CASE("A GPU's causal convolution is the CPU's", "", float, Bf16, Fp16) {
  const int64_t width = GENERATE(40, 37), taps = GENERATE(1, 4);
  std::vector<int64_t> positions;
  for (const int64_t length : {2, 70, 1, 5}) {
    for (int64_t i = 0; i < length; ++i) positions.push_back(i);
  }
  const Rows rows{std::ssize(positions), width, kDTypeOf<TestType>};
  const auto x = normal_values<TestType>(rows.count * width, 1),
             y = normal_values<TestType>(rows.count * width, 2);
  const auto weights = normal_values<TestType>(taps * width, 3);
  for (const bool backward : {false, true}) {
    compare(y, std::vector<float>(), [&](TestType* out, float*) {
      return Convolve{rows, x.data(), weights.data(), taps, positions.data(), backward, out};
    });
  }
  compare(normal_values<float>(2 * taps * width, 4), std::vector<float>(), [&](float* sums, float*) {
    return ConvolveTapGradient{rows, x.data(), y.data(), taps, positions.data(), sums};
  });
  compare(y, normal_values<TestType>(rows.count * (taps - 1) * width, 5),
          [&](TestType* out, TestType* history) {
            return ConvolveStep{rows, x.data(), weights.data(), taps, history, out};
          });
}

TEMPLATE_TEST_CASE("A GPU's step of the delta rule is the CPU's", "", float, Bf16, Fp16) {
  constexpr int64_t kCount = 3;
  const DeltaHeads heads{2, 4, 9,
                         GENERATE(5, 131)};  // the wider heads have more columns than a block has threads
  const auto input = normal_values<TestType>(kCount * heads.input_columns(), 1);
  std::vector<float> gates = normal_values<float>(kCount * 2 * heads.value_heads, 2, 0.5F);
  for (int64_t i = 0; i < std::ssize(gates); ++i)
    gates[i] = (i / heads.value_heads % 2 == 0 ? -1.0F : 1.0F) * std::abs(gates[i]);
  compare(normal_values<TestType>(kCount * heads.value_columns(), 3),
          normal_values<float>(kCount * heads.key_width * heads.value_columns(), 4),
          [&](TestType* output, float* states) {
            const Rows rows{kCount, heads.input_columns(), kDTypeOf<TestType>};
            return DeltaStep{rows, heads, input.data(), gates.data(), states, output};
          });
}

TEST_CASE("A GPU inverts unit triangles, whatever is on and above their diagonals") {
  constexpr int64_t kSize = kDeltaChunkRows, kCount = 3;
  const std::vector<float> matrices = normal_values<float>(kCount * kSize * kSize, 1, 0.1F);
  std::vector<float> inverses = matrices, products(matrices.size()), identities(matrices.size());
  cuda::invert_unit_triangles(inverses.data(), kCount);
  for (int64_t i = 0; i < std::ssize(matrices); ++i) {
    const int64_t row = i / kSize % kSize, column = i % kSize, start = i - row * kSize - column;
    identities[i] = row == column ? 1 : 0;
    products[i] = inverses[i];
    for (int64_t j = 0; j < row; ++j)
      products[i] += matrices[start + row * kSize + j] * inverses[start + j * kSize + column];
  }
  check_close(products, identities);
}

}  // namespace strain::test
