#include <bit>
#include <numeric>
#include <random>

#include "tests/unit/compute/instruction_sets.h"
#include "trainer/kernels/cpu/layers.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/shard.h"

namespace strain::test {
namespace {

// Past one chunk of work, and no whole number of vectors.
constexpr int64_t kNumel = 70'001;

template <class T>
std::vector<T> normal_values(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<T> values(count);
  for (T& value : values) narrow(normal(engine), value);
  return values;
}

// The nearer of the two bf16 values around `value`, found by measuring.
uint16_t nearest_even(float value) {
  const auto below = static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16);
  const auto above = static_cast<uint16_t>(below + 1);
  if (std::isinf(value)) return below;
  const double next = std::isinf(widen(Bf16{above})) ? 0x1p128 : std::abs(widen(Bf16{above}));
  const double down = std::abs(value) - double{std::abs(widen(Bf16{below}))}, up = next - std::abs(value);
  return down < up || (down == up && below % 2 == 0) ? below : above;
}

std::vector<float> dropout_mask(int64_t rows, int64_t width, const Dropout& dropout) {
  std::vector<float> mask(rows * width, 1);
  cpu::dropout_add({rows, width, DType::kFp32}, mask.data(), nullptr, dropout, mask.data());
  return mask;
}

}  // namespace

TEMPLATE_TEST_CASE("Vectorised Adam is the element maths that the CUDA kernel runs", "", float, Bf16) {
  const DType dtype = std::is_same_v<TestType, Bf16> ? DType::kBf16 : DType::kFp32;
  const AdamStep step{0.37F, 0.02F, 0.99F, 0.9F, 0.1F, 0.95F, 0.05F, 1e-3F, 0.3F, 1.7F};
  on_each_instruction_set([&] {
    auto master = normal_values<float>(kNumel + 1, 1), mean = normal_values<float>(kNumel, 2),
         variance = mean;
    for (float& value : variance) value *= value;
    auto mail = normal_values<TestType>(kNumel, 3);
    auto expected = std::array{master, mean, variance};
    for (int64_t i = 0; i < kNumel; ++i)
      adam_update(step, widen(mail[i]), expected[0][i], expected[1][i], expected[2][i]);

    cpu::adam(step,
              {kNumel, master.data(), mean.data(), variance.data(), mail.data(), dtype, mail.data(), dtype});

    float worst = 0;
    int64_t misrounded = 0;
    for (int64_t i = 0; i < kNumel; ++i) {
      worst = std::max({worst, std::abs(master[i] - expected[0][i]), std::abs(mean[i] - expected[1][i]),
                        std::abs(variance[i] - expected[2][i])});
      TestType rounded;
      narrow(master[i], rounded);
      misrounded += widen(rounded) != widen(mail[i]);
    }
    CHECK(worst < 4e-6);  // two steps of fp32 at the largest values, near 20; fused multiply-adds round less
    CHECK(misrounded == 0);
    CHECK(master.back() == expected[0].back());
  });
}

TEST_CASE("Every fp32 value near a bf16 boundary rounds to the nearest even, and a NaN stays one") {
  std::vector<float> values;
  for (uint32_t high = 0; high < 0x10000; ++high) {
    for (const uint32_t low : {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff})
      values.push_back(std::bit_cast<float>(high << 16 | low));
  }
  const auto is_right = [](float value, Bf16 rounded) {
    return std::isnan(value) ? std::isnan(widen(rounded)) : rounded.bits == nearest_even(value);
  };
  CHECK(std::ranges::all_of(values, [&](float value) {
    Bf16 rounded{};
    narrow(value, rounded);
    return is_right(value, rounded);
  }));
  on_each_instruction_set([&] {
    // An update of size zero leaves only the rounding.
    std::vector<float> master = values, zeros(values.size()), mean = zeros, variance = zeros;
    std::vector<Bf16> out(values.size());
    cpu::adam({.weight_kept = 1, .epsilon = 1},
              {std::ssize(values), master.data(), mean.data(), variance.data(), zeros.data(), DType::kFp32,
               out.data(), DType::kBf16});
    int64_t wrong = 0;
    for (size_t i = 0; i < values.size(); ++i) wrong += !is_right(master[i], out[i]);
    CHECK(wrong == 0);
  });
}

TEST_CASE("Shard sums are exact, and the norm is the same on any number of threads") {
  const auto values = normal_values<Bf16>(3 * kNumel, 4);
  const int64_t numel = std::ssize(values);
  double expected = 0;
  for (const Bf16 value : values) expected += double{widen(value)} * widen(value);
  on_each_instruction_set([&] {
    cpu::set_thread_count(1);
    const double alone = cpu::squared_norm(values.data(), DType::kBf16, numel);
    cpu::set_thread_count(3);
    CHECK(cpu::squared_norm(values.data(), DType::kBf16, numel) == alone);
    CHECK(alone == Approx(expected).epsilon(1e-6));

    std::vector<float> sum(numel, NAN);
    for (int term = 0; term < 3; ++term)
      cpu::accumulate(sum.data(), values.data(), DType::kBf16, numel, term == 0);
    CHECK(std::ranges::equal(sum, values, {}, {}, [](Bf16 value) { return 3 * widen(value); }));
    sum.back() = INFINITY;
    CHECK_FALSE(std::isfinite(cpu::squared_norm(sum.data(), DType::kFp32, numel)));
  });
}

TEST_CASE("Dropout drops its share, with no pattern across columns, rows or sites") {
  constexpr int64_t kRows = 500, kWidth = 1001;
  std::vector<uint64_t> keys(kRows);
  std::iota(keys.begin(), keys.end(), 0);
  const Dropout dropout{0.25F, keys.data(), 7};
  const std::vector<float> mask = dropout_mask(kRows, kWidth, dropout);
  on_each_instruction_set([&] { CHECK((dropout_mask(kRows, kWidth, dropout) == mask)); });

  // Within five standard deviations of independent draws.
  const auto check_share = [&](const std::vector<float>& other, size_t shift, double share) {
    const auto trials = static_cast<double>(mask.size() - shift);
    double both = 0;
    for (size_t i = shift; i < mask.size(); ++i) both += mask[i] == 0 && other[i - shift] == 0;
    INFO("shift " << shift);
    CHECK(both / trials == Approx(share).margin(5 * std::sqrt(share * (1 - share) / trials)));
  };
  check_share(mask, 0, 0.25);
  for (const size_t shift : {1, 2, 16, 64, 1001}) check_share(mask, shift, 0.0625);
  check_share(dropout_mask(kRows, kWidth, {0.25F, keys.data(), 8}), 0, 0.0625);
  CHECK(*std::ranges::max_element(mask) == Approx(4.0 / 3));
}

}  // namespace strain::test
