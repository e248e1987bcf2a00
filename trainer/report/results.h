// train_results.json, eval_results.json and all_results.json, as transformers' example scripts write them.
#pragma once

#include <filesystem>
#include <optional>

#include "trainer/report/records.h"

namespace strain {

struct Evaluation {
  int64_t step = 0;
  Scores scores;
  int64_t records = 0;
  double seconds = 0;
};

// `records` are those of the training set. Without an evaluation, the folder's eval_results.json stands.
void write_results(const std::filesystem::path& folder, const RunTotals& totals, int64_t records,
                   const std::optional<Evaluation>& evaluation);

void remove_results(const std::filesystem::path& folder);

}  // namespace strain
