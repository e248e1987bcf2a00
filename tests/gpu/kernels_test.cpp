// Compares strain's .cu files, compiled for the host under ASan and UBSan, with the CPU's kernels. Every
// array has its exact size, so a thread that runs past an end or makes a misaligned vector load fails the
// test.
#include "tests/support/catch.h"
#include "tests/unit/compute/values.h"
#include "trainer/kernels/cpu/norm.h"
#include "trainer/kernels/cpu/rows.h"
#include "trainer/kernels/cpu/shard.h"
#include "trainer/kernels/cuda/heads.h"
#include "trainer/kernels/cuda/norm.h"
#include "trainer/kernels/cuda/reduction.h"
#include "trainer/kernels/cuda/row_bodies.h"
#include "trainer/kernels/cuda/rows.h"
#include "trainer/kernels/cuda/shard.h"

// The .cu files call this besides their kernels.
const char* cudaGetErrorString(cudaError_t) { return "an error"; }

namespace strain::test {
namespace {

constexpr int64_t kRows = 4;
constexpr std::array<uint64_t, kRows> kKeys{5, 6, 7, 8};
constexpr Dropout kDropout{0.25F, kKeys.data(), 3, kKeys.data()};

// Returns whether the kernel used vector loads and stores.
bool run_on_gpu(const RowKernel& any) {
  cuda::run(any);
  return std::visit([](const auto& kernel) { return cuda::packs(kernel); }, any);
}

// The CPU and the GPU may round differently, so this counts the values that are more than a step apart.
template <class T>
int64_t count_apart(const std::vector<T>& found, const std::vector<T>& expected) {
  const float step = kDTypeOf<T> == DType::kBf16   ? 0x1p-7F
                     : kDTypeOf<T> == DType::kFp16 ? 0x1p-10F
                                                   : 0x1p-18F;
  int64_t apart = 0;
  for (size_t i = 0; i < found.size(); ++i)
    apart += !(std::abs(widen(found[i]) - widen(expected[i])) <= step * std::abs(widen(expected[i])) + 1e-5F);
  return apart;
}

template <class T>
std::vector<float> widened(const std::vector<T>& values) {
  std::vector<float> wide(values.size());
  std::ranges::transform(values, wide.begin(), [](T value) { return widen(value); });
  return wide;
}

// `describe` makes a kernel that writes to the array that it is given, which begins as a copy of `start`.
template <class T, class Describe>
void compare(const std::vector<T>& start, bool packed, Describe describe) {
  std::vector<T> expected = start, found = start;
  cpu::run(describe(expected.data()));
  CHECK(run_on_gpu(describe(found.data())) == packed);
  CHECK(count_apart(found, expected) == 0);
  int64_t written = 0;
  for (size_t i = 0; i < start.size(); ++i) written += widen(found[i]) != widen(start[i]);
  CHECK(written > std::ssize(start) / 2);
}

}  // namespace

TEMPLATE_TEST_CASE("A GPU drops the elements that the CPU drops", "", float, Bf16, Fp16) {
  const int64_t width = GENERATE(80, 37, 4104);
  const auto x = normal_values<TestType>(kRows * width, 1),
             residual = normal_values<TestType>(kRows * width, 2);
  for (const TestType* addend : {residual.data(), static_cast<const TestType*>(nullptr)}) {
    compare(x, width != 37, [&](TestType* y) {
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

TEMPLATE_TEST_CASE("A GPU gates and sums the experts' rows as the CPU does", "", float, Bf16, Fp16) {
  const ExpertActivation kind =
      GENERATE(ExpertActivation{Activation::kSilu}, ExpertActivation{Activation::kGeluTanh},
               ExpertActivation{.limit = 2, .alpha = 1.702F});
  const int64_t width = GENERATE(80, 37, 4104), numel = kRows * width;
  const Rows rows{kRows, width, kDTypeOf<TestType>};
  const std::array<int64_t, kRows> choices{2, 0, 3, 1}, experts{0, 2, 0, 1};
  const std::array<float, kRows> weights{0.5F, 0.25F, 1, 0.75F};
  const auto x = normal_values<TestType>(2 * numel, 1, 3), biases = normal_values<TestType>(6 * width, 2);
  const TestType* bias = kind.is_clamped() ? biases.data() : nullptr;
  compare(normal_values<TestType>(numel, 3), width != 37, [&](TestType* y) {
    return GateExperts{rows, x.data(), kind, choices.data(), experts.data(), weights.data(), bias, y};
  });
  // dy becomes y, and the x that follows it becomes dx. The CPU's kernel is described first.
  std::array<std::array<float, kRows>, 2> dweights{};
  auto* next = dweights.data();
  compare(normal_values<TestType>(3 * numel, 4, 2), width != 37, [&](TestType* dy) {
    return GateExperts{rows, dy + numel, kind, choices.data(), experts.data(),  weights.data(),
                       bias, dy,         dy,   dy + numel,     (next++)->data()};
  });
  for (int64_t i = 0; i < kRows; ++i)
    CHECK(dweights[1][i] == Approx(dweights[0][i]).epsilon(1e-4).margin(1e-3));

  const std::array<int64_t, 2 * kRows> sources{7, 0, 3, 4, 1, 6, 5, 2};
  compare(normal_values<TestType>(numel, 5), width != 37, [&](TestType* y) {
    return SumRows{rows, x.data(), sources.data(), 2, y};
  });
}

TEMPLATE_TEST_CASE("A GPU's RMS norm is the CPU's, in both directions", "", float, Bf16, Fp16) {
  const int64_t width = GENERATE(80, 37, 4200), teams = GENERATE(1, 3);
  const Rows rows{kRows, width, kDTypeOf<TestType>};
  const auto x = normal_values<TestType>(kRows * width, 1, 3), dy = normal_values<TestType>(kRows * width, 2);
  const auto weight = normal_values<TestType>(width, 3);
  std::vector<TestType> expected(x.size()), found(x.size());
  const cpu::Norm norm{weight.data(), nullptr, 0.25F, 1};
  cuda::RmsNorm kernel{rows, x.data(), weight.data(), norm.epsilon, norm.offset, found.data()};
  cpu::normalize(rows, x.data(), norm, expected.data());
  cuda::run(kernel);
  CHECK(count_apart(found, expected) == 0);

  std::vector<float> dweight(width), sums(teams * width, NAN);
  cpu::normalize_backward(rows, x.data(), norm, dy.data(), expected.data(), dweight.data());
  kernel.dy = dy.data();
  kernel.weight_sums = sums.data();
  kernel.teams = teams;
  cuda::run(kernel);
  CHECK(count_apart(found, expected) == 0);
  for (int64_t i = width; i < std::ssize(sums); ++i) sums[i % width] += sums[i];
  sums.resize(width);
  CHECK(count_apart(sums, dweight) == 0);
}

TEMPLATE_TEST_CASE("A GPU's RMS norm adds to its input, and to the input's gradient", "", float, Bf16, Fp16) {
  const int64_t width = GENERATE(80, 37, 4200), numel = kRows * width;
  const Rows rows{kRows, width, kDTypeOf<TestType>};
  const auto x = normal_values<TestType>(numel, 1, 3), addend = normal_values<TestType>(numel, 2);
  const auto weight = normal_values<TestType>(width, 3), dy = normal_values<TestType>(numel, 4);
  std::vector<TestType> expected_sum(numel), sum(numel), expected(numel), found(numel);
  cpu::run(DropoutAdd{rows, x.data(), addend.data(), {}, expected_sum.data()});
  cpu::normalize(rows, expected_sum.data(), {weight.data(), nullptr, 0.25F}, expected.data());
  cuda::RmsNorm kernel{rows, x.data(), weight.data(), 0.25F, 0, found.data()};
  kernel.addend = addend.data();
  kernel.sum = sum.data();
  cuda::run(kernel);
  CHECK(widened(sum) == widened(expected_sum));
  CHECK(count_apart(found, expected) == 0);

  std::vector<float> dx(numel), dweight(width);
  cpu::normalize_backward({kRows, width, DType::kFp32}, widened(x).data(),
                          {widened(weight).data(), nullptr, 0.25F}, widened(dy).data(), dx.data(),
                          dweight.data());
  for (int64_t i = 0; i < numel; ++i) narrow(dx[i] + widen(addend[i]), expected[i]);
  kernel.dy = dy.data();
  kernel.teams = 3;
  cuda::run(kernel);
  CHECK(count_apart(found, expected) == 0);
}

// Three heads of queries, one of keys and one of values make warps that span heads and rows.
TEMPLATE_TEST_CASE("A GPU normalizes and rotates heads as the CPU's two kernels do", "", float, Bf16, Fp16) {
  const auto [head, normalizes] =
      GENERATE(table<int64_t, bool>({{16, true}, {128, true}, {512, true}, {16, false}, {80, false}}));
  const int64_t width = 5 * head, numel = kRows * width;
  const Rows rows{kRows, width, kDTypeOf<TestType>}, one_head{1, head, rows.dtype};
  const auto x = normal_values<TestType>(numel, 1, 3), weights = normal_values<TestType>(2 * head, 2);
  const auto cosines = normal_values<float>(kRows * head / 2, 3),
             sines = normal_values<float>(kRows * head / 2, 4);
  const auto weight_at = [&, head = head](int64_t start) { return start % width / head / 3 * head; };
  const auto is_normalized = [&, head = head, normalizes = normalizes](int64_t start) {
    return normalizes && start % width < 4 * head;
  };
  std::vector<TestType> found = x, expected(numel), normed = x;
  cuda::RotateHeads kernel{rows, 3, 1, head, cosines.data(), sines.data(), found.data(), found.data()};
  if (normalizes) {
    kernel.x = x.data();
    kernel.query_weight = weights.data();
    kernel.key_weight = &weights[head];
    kernel.epsilon = 0.25F;
    kernel.offset = 1;
    found = normal_values<TestType>(numel, 5);
  }
  kernel.out = found.data();
  for (int64_t start = 0; start < numel; start += head) {
    if (is_normalized(start))
      cpu::normalize(one_head, &x[start], {&weights[weight_at(start)], nullptr, 0.25F, 1}, &normed[start]);
  }
  cpu::run(Rotate{rows, normed.data(), 4, head / 2, cosines.data(), sines.data(), false, expected.data()});
  cuda::run(kernel);
  // A norm that is rounded the other way can move a rotated pair by more than a step.
  CHECK(count_apart(found, expected) <= (normalizes && sizeof(TestType) == 2 ? numel / 500 : 0));

  // The gradients of the queries and the keys lie in wider rows, and that of the values by itself.
  const auto dy = normal_values<TestType>(numel, 6);
  std::vector<TestType> dv;
  for (int64_t end = width; end <= numel; end += width)
    dv.insert(dv.end(), dy.begin() + end - head, dy.begin() + end);
  const std::vector<float> wide_x = widened(x), wide_weights = widened(weights);
  std::vector<float> turned(numel), dweights(2 * head), term(head);
  cpu::run(Rotate{{kRows, width, DType::kFp32},
                  widened(dy).data(),
                  4,
                  head / 2,
                  cosines.data(),
                  sines.data(),
                  true,
                  turned.data()});
  std::vector<float> dx = turned;
  for (int64_t start = 0; start < numel; start += head) {
    if (!is_normalized(start)) continue;
    cpu::normalize_backward({1, head, DType::kFp32}, &wide_x[start],
                            {&wide_weights[weight_at(start)], nullptr, 0.25F, 1}, &turned[start], &dx[start],
                            term.data());
    for (int64_t i = 0; i < head; ++i) dweights[weight_at(start) + i] += term[i];
  }
  for (int64_t i = 0; i < numel; ++i) narrow(dx[i], expected[i]);
  kernel.x = normalizes ? x.data() : nullptr;
  kernel.dq = {dy.data(), width};
  kernel.dk = {&dy[3 * head], width};
  kernel.dv = {dv.data(), head};
  kernel.teams = 3;
  std::vector<float> sums(kernel.teams * 4 * head, NAN), found_dweights(2 * head);
  kernel.weight_sums = sums.data();
  cuda::run(kernel);
  CHECK(count_apart(found, expected) == 0);
  if (!normalizes) return;
  for (int64_t i = 0; i < std::ssize(sums); ++i)
    found_dweights[i / head % 4 / 3 * head + i % head] += sums[i];
  CHECK(count_apart(found_dweights, dweights) == 0);
}

TEMPLATE_TEST_CASE("A GPU's rotary positions are the CPU's", "", float, Bf16, Fp16) {
  const int64_t half = GENERATE(16, 3), unrotated = GENERATE(0, 1) * half, width = 10 * half;
  const bool backward = GENERATE(false, true);
  const auto x = normal_values<TestType>(kRows * width, 1);
  const auto cosines = normal_values<float>(kRows * half, 2), sines = normal_values<float>(kRows * half, 3);
  compare(normal_values<TestType>(kRows * width, 4), half == 16, [&](TestType* y) {
    return Rotate{{kRows, width, kDTypeOf<TestType>},
                  x.data(),
                  3,
                  half,
                  cosines.data(),
                  sines.data(),
                  backward,
                  y,
                  unrotated};
  });
}

TEMPLATE_TEST_CASE("A GPU's cross-entropy is the CPU's, whatever lies between the rows", "", float, Bf16,
                   Fp16) {
  // With 2 columns most threads have no work. With 4,203 every warp has some, and the first threads loop
  // twice.
  const int64_t width = GENERATE(101, 2, 4203), stride = width / 8 * 8 + GENERATE(8, 7);
  const float cap = GENERATE(0.0F, 6.0F);
  const std::array<int64_t, kRows> labels{0, width - 1, width / 2, 1};
  auto logits = normal_values<TestType>(kRows * stride, 1, 4);
  for (size_t i = 0; i < logits.size(); ++i) {
    if (static_cast<int64_t>(i) % stride >= width) narrow(NAN, logits[i]);
  }
  auto theirs = logits;
  std::array<double, kRows> found{}, expected{};
  const Rows rows{kRows, width, kDTypeOf<TestType>};
  cpu::run(CrossEntropy{rows, theirs.data(), stride, labels.data(), true, 3, expected.data(), cap});
  CHECK(run_on_gpu(CrossEntropy{rows, logits.data(), stride, labels.data(), true, 3, found.data(), cap}) ==
        (stride % 8 == 0));
  for (int64_t row = 0; row < kRows; ++row) {
    CHECK(found[row] == Approx(expected[row]).margin(4e-6));
    for (int64_t i = row * stride; i < row * stride + width; ++i)
      CHECK(widen(logits[i]) ==
            Approx(widen(theirs[i])).epsilon(sizeof(TestType) == 2 ? 0x1p-7 : 1e-5).margin(1e-6));
  }

  narrow(INFINITY, logits[1]);
  run_on_gpu(CrossEntropy{rows, logits.data(), stride, labels.data(), false, 0, found.data()});
  CHECK_FALSE(std::isfinite(found[0]));
}

TEMPLATE_TEST_CASE("A GPU's gradient sum and norm are the CPU's", "", float, Bf16, Fp16) {
  const int64_t numel = GENERATE(1, 255, 70'001);  // the last takes more blocks than a block has threads
  const auto values = normal_values<TestType>(numel, 1);
  auto found = normal_values<float>(numel, 2), expected = found;
  for (const bool restart : {false, true}) {
    REQUIRE(cuda::accumulate(found.data(), values.data(), kDTypeOf<TestType>, numel, restart, nullptr) ==
            cudaSuccess);
    cpu::accumulate(expected.data(), values.data(), kDTypeOf<TestType>, numel, restart);
    CHECK(found == expected);
  }
  double norm = NAN;
  std::vector<double> block_sums(cuda::kMaxBlocks, NAN);
  REQUIRE(cuda::squared_norm(values.data(), kDTypeOf<TestType>, numel, block_sums.data(), &norm, nullptr) ==
          cudaSuccess);
  CHECK(norm == Approx(cpu::squared_norm(values.data(), kDTypeOf<TestType>, numel)).epsilon(1e-6));
}

TEMPLATE_TEST_CASE("A GPU's Adam is the CPU's, also on more elements than its grid has threads", "", float,
                   Bf16, Fp16) {
  const int64_t numel = GENERATE(3, (1 << 20) + 257);
  const AdamStep step{0.5F, 0.01F, 0.99F, 0.9F, 0.1F, 0.999F, 0.001F, 1e-8F, 0.01F, 1.5F};
  const auto gradient = normal_values<TestType>(numel, 1);
  const auto start = normal_values<float>(numel, 2);
  // Gives the master weights, and then the rounded ones.
  const auto updated = [&](const auto& update) {
    std::vector<float> master = start, mean = start, variance(numel, 0.25F);
    std::vector<TestType> weights(numel);
    update(AdamArrays{numel, master.data(), mean.data(), variance.data(), gradient.data(), kDTypeOf<TestType>,
                      weights.data(), kDTypeOf<TestType>});
    return std::pair(master, weights);
  };
  const auto [expected, unused] = updated([&](const AdamArrays& arrays) { cpu::adam(step, arrays); });
  const auto [found, weights] =
      updated([&](const AdamArrays& arrays) { REQUIRE(cuda::adam(step, arrays, nullptr) == cudaSuccess); });
  int64_t wrong = 0;
  for (int64_t i = 0; i < numel; ++i) {
    TestType rounded;
    narrow(found[i], rounded);
    wrong += !(std::abs(found[i] - expected[i]) <= 1e-6F) || widen(weights[i]) != widen(rounded);
  }
  CHECK(wrong == 0);
}

TEMPLATE_TEST_CASE("A GPU sums the ranks' terms in fp32, and rounds once", "", Bf16, Fp16) {
  const int64_t numel = GENERATE(8, 2056), stride = numel + 32;
  const auto own = normal_values<TestType>(numel, 1), others = normal_values<TestType>(stride + numel, 2);
  std::vector<TestType> found = own;
  REQUIRE(cuda::sum_terms(
              {kDTypeOf<TestType>, numel, found.data(), others.data(), 2, stride, 0.25F, found.data()},
              nullptr) == cudaSuccess);
  int64_t wrong = 0;
  for (int64_t i = 0; i < numel; ++i) {
    TestType expected;
    narrow((widen(own[i]) + widen(others[i]) + widen(others[stride + i])) / 4, expected);
    wrong += found[i].bits != expected.bits;
  }
  CHECK(wrong == 0);
}

TEMPLATE_TEST_CASE("A GPU converts a part of each shard for the wire", "", float, Fp16) {
  constexpr int64_t kWidth = 1032, kStride = 1056;
  const auto from = normal_values<Bf16>((kRows - 1) * kStride + kWidth, 1);
  std::vector<TestType> found(kRows * kWidth);
  REQUIRE(cuda::convert_rows(
              {kRows, kWidth, from.data(), DType::kBf16, kStride, found.data(), kDTypeOf<TestType>},
              nullptr) == cudaSuccess);
  int64_t wrong = 0;
  for (int64_t i = 0; i < kRows * kWidth; ++i) {
    TestType expected;
    narrow(widen(from[i / kWidth * kStride + i % kWidth]), expected);
    wrong += widen(found[i]) != widen(expected);
  }
  CHECK(wrong == 0);
}

}  // namespace strain::test
