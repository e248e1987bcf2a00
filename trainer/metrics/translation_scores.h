// BLEU and chrF, the scores with which translations are evaluated. Both equal sacreBLEU's with its defaults
// and one reference: BLEU has the 13a tokenizer and exponential smoothing, and chrF has 6-grams and beta 2.
#pragma once

#include <array>
#include <span>
#include <string_view>

namespace strain {

// A corpus's score is not the mean of its sentences' scores. It is computed from the sums of their counts,
// which can therefore be added up in any order and over any ranks.
inline constexpr size_t kBleuOrders = 4, kChrfOrders = 6;

// For each order, the number of n-grams in the translation, in the reference, and in both.
using BleuCounts = std::array<double, 3 * kBleuOrders>;
using ChrfCounts = std::array<double, 3 * kChrfOrders>;

// Both texts are UTF-8.
BleuCounts bleu_counts(std::string_view translation, std::string_view reference);
ChrfCounts chrf_counts(std::string_view translation, std::string_view reference);

// These return a score from 0 to 100.
double bleu(std::span<const double, 3 * kBleuOrders> counts);
double chrf(std::span<const double, 3 * kChrfOrders> counts);

}  // namespace strain
