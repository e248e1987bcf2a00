#include <bit>
#include <numeric>

#include "tests/unit/compute/instruction_sets.h"
#include "tests/unit/compute/values.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/cpu/rows.h"
#include "trainer/kernels/cpu/shard.h"

namespace strain::test {
namespace {

// This is more than one chunk of work, and not a multiple of the vector width.
constexpr int64_t kNumel = 70'001;

// Returns the value of a 16-bit float's bits by IEEE 754's formula. Infinity's bits give the next power of
// two.
double value_by_formula(uint16_t bits, int fraction_bits) {
  const int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
  const int bias = (1 << (14 - fraction_bits)) - 1;
  return std::ldexp(fraction + (exponent == 0 ? 0 : 1 << fraction_bits),
                    std::max(exponent, 1) - bias - fraction_bits);
}

std::vector<float> dropout_mask(int64_t rows, int64_t width, const Dropout& dropout) {
  std::vector<float> mask(rows * width, 1);
  cpu::run(DropoutAdd{{rows, width, DType::kFp32}, mask.data(), nullptr, dropout, mask.data()});
  return mask;
}

}  // namespace

TEMPLATE_TEST_CASE("Vectorised Adam matches the scalar update that the CUDA kernel runs", "", float, Bf16,
                   Fp16) {
  const DType dtype = kDTypeOf<TestType>;
  const AdamStep step{0.37F, 0.02F, 0.99F, 0.9F, 0.1F, 0.95F, 0.05F, 1e-3F, 0.3F, 1.7F};
  on_each_instruction_set([&] {
    auto master = normal_values<float>(kNumel + 1, 1), mean = normal_values<float>(kNumel, 2),
         variance = mean;
    for (float& value : variance) value *= value;
    auto gradient_then_weights = normal_values<TestType>(kNumel, 3);
    auto expected = std::array{master, mean, variance};
    for (int64_t i = 0; i < kNumel; ++i)
      adam_update(step, widen(gradient_then_weights[i]), expected[0][i], expected[1][i], expected[2][i]);

    cpu::adam(step, {kNumel, master.data(), mean.data(), variance.data(), gradient_then_weights.data(), dtype,
                     gradient_then_weights.data(), dtype});

    // The tolerance is two fp32 ulps at the largest values, which are near 20. The results differ because
    // fused multiply-adds round less often. A NaN is never close.
    const auto is_close = [](float found, float wanted) { return std::abs(found - wanted) < 4e-6; };
    int64_t mismatches = 0, misrounded = 0;
    for (int64_t i = 0; i < kNumel; ++i) {
      mismatches += !is_close(master[i], expected[0][i]) || !is_close(mean[i], expected[1][i]) ||
                    !is_close(variance[i], expected[2][i]);
      TestType rounded;
      narrow(master[i], rounded);
      misrounded += widen(rounded) != widen(gradient_then_weights[i]);
    }
    CHECK(mismatches == 0);
    CHECK(misrounded == 0);
    CHECK(master.back() == expected[0].back());
  });
}

TEMPLATE_TEST_CASE("Every 16-bit value widens exactly, and its neighbours round to the nearest even", "",
                   Bf16, Fp16) {
  const int fraction_bits = std::is_same_v<TestType, Bf16> ? 7 : 10;
  const int infinity = 0x8000 - (1 << fraction_bits);
  std::vector<float> values{FLT_MAX, NAN, std::bit_cast<float>(0xffffffffU)};
  std::vector<int> expected{infinity, -1, -1};  // -1 stands for any NaN
  int64_t misread = 0;
  for (int bits = 0; bits < infinity; ++bits) {
    const double exact = value_by_formula(bits, fraction_bits);
    misread += widen(TestType{static_cast<uint16_t>(bits | 0x8000)}) != -exact;
    const auto tie = static_cast<float>((exact + value_by_formula(bits + 1, fraction_bits)) / 2);
    values.insert(values.end(), {static_cast<float>(exact), std::nextafter(tie, 0.0F), tie,
                                 -std::nextafter(tie, INFINITY)});
    expected.insert(expected.end(), {bits, bits, bits + bits % 2, (bits + 1) | 0x8000});
  }
  CHECK(misread == 0);

  const auto misrounded = [&](const std::vector<TestType>& found) {
    int64_t wrong = 0;
    for (size_t i = 0; i < found.size(); ++i)
      wrong += (std::isnan(widen(found[i])) ? -1 : found[i].bits) != expected[i];
    return wrong;
  };
  std::vector<TestType> out(values.size());
  for (size_t i = 0; i < values.size(); ++i) narrow(values[i], out[i]);
  CHECK(misrounded(out) == 0);
  on_each_instruction_set([&] {
    // With a step size of zero, Adam only rounds the weights.
    std::vector<float> master = values, zeros(values.size()), mean = zeros, variance = zeros;
    out.assign(values.size(), {});
    cpu::adam({.weight_kept = 1, .epsilon = 1},
              {std::ssize(values), master.data(), mean.data(), variance.data(), zeros.data(), DType::kFp32,
               out.data(), kDTypeOf<TestType>});
    CHECK(misrounded(out) == 0);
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

TEST_CASE("Dropout drops elements at its rate, with no pattern across columns, rows or sites") {
  constexpr int64_t kRows = 500, kWidth = 1001;
  std::vector<uint64_t> keys(kRows);
  std::iota(keys.begin(), keys.end(), 0);
  const Dropout dropout{0.25F, keys.data(), 7};
  const std::vector<float> mask = dropout_mask(kRows, kWidth, dropout);
  on_each_instruction_set([&] { CHECK((dropout_mask(kRows, kWidth, dropout) == mask)); });

  // Checks that the share of elements dropped by both masks is within five standard deviations of what
  // independent draws would give.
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
