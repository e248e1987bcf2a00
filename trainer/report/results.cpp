#include "trainer/report/results.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "trainer/io/file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kTrain = "train_results.json";
constexpr const char* kEval = "eval_results.json";
constexpr const char* kAll = "all_results.json";

void write(const fs::path& file, const json& results) { write_file(file, results.dump(4) + '\n'); }

json results_of(const Evaluation& evaluation, double epoch) {
  json results{{"epoch", epoch}, {"eval_samples", evaluation.records}, {"eval_runtime", evaluation.seconds}};
  results["eval_samples_per_second"] = static_cast<double>(evaluation.records) / evaluation.seconds;
  for (const auto& [name, value] : evaluation.scores)
    results[name == "perplexity" ? name : "eval_" + name] = value;
  return results;
}

}  // namespace

void write_results(const fs::path& folder, const RunTotals& totals, int64_t records,
                   const std::optional<Evaluation>& evaluation) {
  const auto per_second = [&](int64_t count) { return static_cast<double>(count) / totals.seconds; };
  json results{{"epoch", totals.epochs},
               {"num_input_tokens_seen", totals.tokens},
               {"total_flos", totals.flops},
               {"train_loss", totals.mean_loss()},
               {"train_runtime", totals.seconds},
               {"train_samples", records},
               {"train_samples_per_second", per_second(totals.records)},
               {"train_steps_per_second", per_second(totals.steps)},
               {"train_tokens_per_second", per_second(totals.tokens)}};
  write(folder / kTrain, results);
  if (evaluation) write(folder / kEval, results_of(*evaluation, totals.epochs));
  const json scores = json::parse(std::ifstream(folder / kEval), nullptr, /*allow_exceptions=*/false);
  if (scores.is_object()) results.update(scores);
  write(folder / kAll, results);
}

void remove_results(const fs::path& folder) {
  std::error_code absent;
  for (const char* name : {kTrain, kEval, kAll}) fs::remove(folder / name, absent);
}

}  // namespace strain
