// Writes train_results.json, eval_results.json and all_results.json, as transformers' example scripts do.
#pragma once

#include <filesystem>
#include <optional>

#include "trainer/report/records.h"

namespace strain {

inline constexpr const char* kTrainResults = "train_results.json";
inline constexpr const char* kEvaluationResults = "eval_results.json";
inline constexpr const char* kAllResults = "all_results.json";

struct Evaluation {
  int64_t step = 0;
  Scores scores;
  int64_t records = 0;
  double seconds = 0;
};

// `records` is the number of examples in the training set.
void write_results(const std::filesystem::path& folder, const RunTotals& totals, int64_t records,
                   const std::optional<Evaluation>& evaluation);

}  // namespace strain
