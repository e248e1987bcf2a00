#include "trainer/tasks/class_scores.h"

#include <algorithm>
#include <cmath>

namespace strain {
namespace {

// The sums start with these two. A group for each output follows.
enum TallyTotal : size_t { kExamples, kExactMatches, kTallyTotals };

// The group holds the moments of the prediction and the target. A predicted class counts as 1 and any other
// as 0, so that kProducts is then the number of true positives.
enum Moment : size_t {
  kPredicted,
  kTargets,
  kProducts,
  kPredictedSquares,
  kTargetSquares,
  kDistances,
  kMoments
};

double ratio_or_zero(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace

ClassTally::ClassTally(const LabelSet& labels)
    : sums(kTallyTotals + labels.names.size() * kMoments),
      problem_(labels.problem),
      outputs_(labels.names.size()) {}

void ClassTally::add(std::span<const double> logits, std::span<const float> targets) {
  const size_t highest = std::ranges::max_element(logits) - logits.begin();
  bool is_exact = true;
  for (size_t i = 0; i < outputs_; ++i) {
    const bool is_chosen = problem_ == ProblemType::kSingleLabel ? i == highest : logits[i] > 0;
    const double x = problem_ == ProblemType::kRegression ? logits[i] : is_chosen ? 1 : 0, y = targets[i];
    const std::array<double, kMoments> terms{x, y, x * y, x * x, y * y, std::abs(x - y)};
    double* group = &sums[kTallyTotals + i * kMoments];
    std::transform(terms.begin(), terms.end(), group, group, std::plus());
    is_exact = is_exact && x == y;
  }
  sums[kExamples] += 1;
  sums[kExactMatches] += is_exact ? 1 : 0;
}

Scores ClassTally::scores() const {
  return problem_ == ProblemType::kRegression ? regression_scores() : class_scores();
}

Scores ClassTally::class_scores() const {
  double all_hits = 0, all_mentions = 0, f1_sum = 0, last_f1 = 0, counted = 0;
  for (size_t i = 0; i < outputs_; ++i) {
    const double* group = &sums[kTallyTotals + i * kMoments];
    const double mentions = group[kPredicted] + group[kTargets];
    last_f1 = ratio_or_zero(2 * group[kProducts], mentions);
    f1_sum += last_f1;
    counted += mentions > 0 || problem_ == ProblemType::kMultiLabel ? 1 : 0;
    all_hits += group[kProducts];
    all_mentions += mentions;
  }
  const double macro = f1_sum / counted;
  // "f1" is the customary one of each problem: the micro average, the second class's own, or the macro
  // average.
  const double f1 = problem_ == ProblemType::kMultiLabel ? ratio_or_zero(2 * all_hits, all_mentions)
                    : outputs_ == 2                      ? last_f1
                                                         : macro;
  return {{"accuracy", sums[kExactMatches] / sums[kExamples]}, {"f1", f1}, {"f1_macro", macro}};
}

Scores ClassTally::regression_scores() const {
  const double count = sums[kExamples], outputs = static_cast<double>(outputs_);
  double squares = 0, distances = 0, correlations = 0;
  for (size_t i = 0; i < outputs_; ++i) {
    const double* group = &sums[kTallyTotals + i * kMoments];
    squares += group[kPredictedSquares] - 2 * group[kProducts] + group[kTargetSquares];
    distances += group[kDistances];
    const auto centred = [&](Moment both, Moment first, Moment second) {
      return group[both] - group[first] * group[second] / count;
    };
    const double spread =
        centred(kPredictedSquares, kPredicted, kPredicted) * centred(kTargetSquares, kTargets, kTargets);
    correlations += ratio_or_zero(centred(kProducts, kPredicted, kTargets), std::sqrt(std::max(spread, 0.0)));
  }
  return {{"mse", squares / count / outputs},
          {"mae", distances / count / outputs},
          {"pearson", correlations / outputs}};
}

}  // namespace strain
