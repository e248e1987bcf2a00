#include "runtime/mpi/sum.h"

#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <random>

#include "tests/support/catch.h"

namespace strain::test {
namespace {

float widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Rounds by comparing the distances to the two neighbours. The code under test works on the bits instead.
uint16_t nearest_bf16(float value) {
  const auto below = static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16);
  if (widen(below) == value) return below;
  const auto above = static_cast<uint16_t>(below + 1);
  const double down = std::abs(double{value} - widen(below));
  const double up = std::min<double>(std::abs(widen(above)), 0x1p128) - std::abs(value);
  return down < up || (down == up && below % 2 == 0) ? below : above;
}

template <class Element>
void sum_into_first(std::vector<std::vector<Element>>& terms, int64_t numel, DType dtype, double factor = 1) {
  std::vector<const std::byte*> starts(terms.size());
  std::ranges::transform(terms, starts.begin(),
                         [](auto& term) { return reinterpret_cast<std::byte*>(term.data()); });
  sum_in_order(starts, reinterpret_cast<std::byte*>(terms[0].data()), numel, dtype, factor);
}

void for_each_instruction_set(const std::function<void()>& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    INFO(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace

TEST_CASE("every bf16 value sums in fp32 and rounds once to nearest even, on every instruction set") {
  for_each_instruction_set([] {
    std::mt19937 random(1);
    std::vector<std::vector<uint16_t>> terms(3);
    for (uint32_t bits = 0; bits <= 0x10000; ++bits) {
      terms[0].push_back(bits);
      // The other terms are within a factor of 2^12 of the first, so that ties and cancellation are common.
      for (const int term : {1, 2}) terms[term].push_back((bits - random() % 0x600) ^ (random() & 0x8000));
    }
    const auto first = terms[0];
    sum_into_first(terms, std::ssize(first), DType::kBf16);
    int wrong = 0;
    for (size_t i = 0; i < first.size(); ++i) {
      const float sum = widen(first[i]) + widen(terms[1][i]) + widen(terms[2][i]);
      wrong += std::isnan(sum) ? !std::isnan(widen(terms[0][i])) : terms[0][i] != nearest_bf16(sum);
    }
    CHECK(wrong == 0);
  });
}

TEMPLATE_TEST_CASE("sums go from left to right and stop at the last element", "", float, double) {
  for_each_instruction_set([] {
    for (int numel = 0; numel < 40; ++numel) {
      // The first 1 is lost beside the large value, which it would not be from right to left.
      std::vector<std::vector<TestType>> terms;
      for (const TestType value : {1.0, 0x1p60, -0x1p60, 2.0}) terms.emplace_back(40, value);
      sum_into_first(terms, numel, sizeof(TestType) == 4 ? DType::kFp32 : DType::kFp64);
      std::vector<TestType> expected(numel, 2);
      expected.resize(40, 1);
      CHECK(terms[0] == expected);
    }
  });
}

TEST_CASE("a factor applies before the sum is rounded, so a mean of large fp16 numbers does not overflow") {
  for_each_instruction_set([] {
    const auto mean_of_four = []<class Element>(Element value, DType dtype) {
      std::vector terms(4, std::vector<Element>(37, value));
      sum_into_first(terms, 37, dtype, 0.25);
      CHECK(terms[0] == terms[1]);
    };
    mean_of_four(uint16_t{0x7bff}, DType::kFp16);  // the largest finite value
    mean_of_four(uint16_t{0x4049}, DType::kBf16);
    mean_of_four(3.0F, DType::kFp32);
    mean_of_four(3.0, DType::kFp64);
  });
}

}  // namespace strain::test
