// The bodies of the CUDA kernels, run by host threads, against the CPU's kernels.
#include "trainer/kernels/cuda/row_bodies.h"

#include <algorithm>
#include <barrier>
#include <numeric>
#include <thread>

#include "tests/support/catch.h"
#include "tests/unit/compute/values.h"
#include "trainer/kernels/cpu/rows.h"

namespace strain::test {
namespace {

constexpr int kMembers = 3;
constexpr int64_t kRows = 4;
constexpr std::array<uint64_t, kRows> kKeys{5, 6, 7, 8};
constexpr Dropout kDropout{0.25F, kKeys.data(), 3, kKeys.data()};

struct Table {
  std::barrier<> barrier{kMembers};
  std::array<float, kMembers> values{};
};

struct Team {
  int member, size;
  Table* table;

  std::array<float, kMembers> share(float value) const {
    table->barrier.arrive_and_wait();
    table->values[member] = value;
    table->barrier.arrive_and_wait();
    return table->values;
  }
  float max(float value) const { return std::ranges::max(share(value)); }
  float sum(float value) const {
    const auto all = share(value);
    return std::accumulate(all.begin(), all.end(), 0.0F);
  }
};

// Returns whether it moved packs.
bool run_body(const RowKernel& any) {
  bool packed = false;
  cuda::specialize(any, [&]<class T, class Count>(const auto& kernel, T, Count) {
    packed = Count::value > 1;
    Table table;
    std::array<std::jthread, kMembers> threads;
    for (int member = 0; member < kMembers; ++member) {
      threads[member] = std::jthread([&, member] {
        for (int64_t row = 0; row < kernel.rows.count; ++row)
          cuda::run_row<T, Count::value>(kernel, row, Team{member, kMembers, &table});
      });
    }
  });
  return packed;
}

// `describe` makes a kernel that writes to `out`, which starts as given. The two sides may round apart.
template <class T, class Describe>
void compare(const std::vector<T>& start, bool packed, Describe describe) {
  std::vector<T> expected = start, found = start;
  cpu::run(describe(expected.data()));
  CHECK(run_body(describe(found.data())) == packed);
  const float step = kDTypeOf<T> == DType::kBf16   ? 0x1p-7F
                     : kDTypeOf<T> == DType::kFp16 ? 0x1p-10F
                                                   : 0x1p-18F;
  int64_t apart = 0, written = 0;
  for (size_t i = 0; i < start.size(); ++i) {
    apart += !(std::abs(widen(found[i]) - widen(expected[i])) <= step * std::abs(widen(expected[i])) + 1e-5F);
    written += widen(found[i]) != widen(start[i]);
  }
  CHECK(apart == 0);
  CHECK(written > std::ssize(start) / 2);
}

}  // namespace

TEMPLATE_TEST_CASE("A GPU drops the elements that the CPU drops", "", float, Bf16, Fp16) {
  const int64_t width = GENERATE(80, 37);
  const auto x = normal_values<TestType>(kRows * width, 1),
             residual = normal_values<TestType>(kRows * width, 2);
  for (const TestType* addend : {residual.data(), static_cast<const TestType*>(nullptr)}) {
    compare(x, width == 80, [&](TestType* y) {
      return DropoutAdd{{kRows, width, kDTypeOf<TestType>}, x.data(), addend, kDropout, y};
    });
  }
}

TEMPLATE_TEST_CASE("A GPU's activations are the CPU's, in both directions", "", float, Bf16, Fp16) {
  const Activation kind{
      GENERATE(Activation::kRelu, Activation::kGeluTanh, Activation::kSilu, Activation::kGelu),
      GENERATE(false, true)};
  const int64_t width = GENERATE(80, 37), numel = kRows * width, inputs = kind.gated ? 2 : 1;
  const Rows rows{kRows, width, kDTypeOf<TestType>};
  const auto x = normal_values<TestType>(inputs * numel, 1, 3);
  compare(normal_values<TestType>(numel, 2), width == 80, [&](TestType* y) {
    return Activate{rows, x.data(), kind, kDropout, y};
  });
  // dy becomes y, and dx follows it.
  compare(normal_values<TestType>((1 + inputs) * numel, 2), width == 80,
          [&](TestType* dy) { return Activate{rows, x.data(), kind, kDropout, dy, dy, dy + numel}; });
}

TEMPLATE_TEST_CASE("A GPU's rotary positions are the CPU's", "", float, Bf16, Fp16) {
  const int64_t half = GENERATE(16, 3), width = 8 * half;
  const bool backward = GENERATE(false, true);
  const auto x = normal_values<TestType>(kRows * width, 1);
  const auto cosines = normal_values<float>(kRows * half, 2), sines = normal_values<float>(kRows * half, 3);
  compare(normal_values<TestType>(kRows * width, 4), half == 16, [&](TestType* y) {
    return Rotate{
        {kRows, width, kDTypeOf<TestType>}, x.data(), 3, half, cosines.data(), sines.data(), backward, y};
  });
}

TEMPLATE_TEST_CASE("A GPU's cross-entropy is the CPU's, whatever lies between the rows", "", float, Bf16,
                   Fp16) {
  // With 2 columns, some members have none.
  const int64_t width = GENERATE(101, 2), stride = GENERATE(104, 103);
  const std::array<int64_t, kRows> labels{0, width - 1, width / 2, 1};
  auto logits = normal_values<TestType>(kRows * stride, 1, 4);
  for (size_t i = 0; i < logits.size(); ++i) {
    if (static_cast<int64_t>(i) % stride >= width) narrow(NAN, logits[i]);
  }
  auto theirs = logits;
  std::array<double, kRows> found{}, expected{};
  const Rows rows{kRows, width, kDTypeOf<TestType>};
  cpu::run(CrossEntropy{rows, theirs.data(), stride, labels.data(), true, 3, expected.data()});
  CHECK(run_body(CrossEntropy{rows, logits.data(), stride, labels.data(), true, 3, found.data()}) ==
        (stride == 104));
  for (int64_t row = 0; row < kRows; ++row) {
    CHECK(found[row] == Approx(expected[row]).margin(2e-6));
    for (int64_t i = row * stride; i < row * stride + width; ++i)
      CHECK(widen(logits[i]) ==
            Approx(widen(theirs[i])).epsilon(sizeof(TestType) == 2 ? 0x1p-7 : 1e-5).margin(1e-6));
  }

  narrow(INFINITY, logits[1]);
  run_body(CrossEntropy{rows, logits.data(), stride, labels.data(), false, 0, found.data()});
  CHECK_FALSE(std::isfinite(found[0]));
}

}  // namespace strain::test
