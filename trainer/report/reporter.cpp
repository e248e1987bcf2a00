#include "trainer/report/reporter.h"

#include <nlohmann/json.hpp>

#include "trainer/io/file.h"

namespace strain {

Reporter::Reporter(const Console& console, const ReportFlags& /*flags*/, const Settings& /*settings*/,
                   const Device& /*device*/, RunOutline run)
    : console_(console), run_(std::move(run)), progress_(console, run_.total_steps) {}

void Reporter::step(const StepRecord& record, const RunTotals& totals, bool logged) {
  progress_.show(record, totals, logged);
}

void Reporter::evaluation(const RunTotals& totals, const Scores& scores) {
  console_.say("held-out loss {:.4f} {}", scores.front().second,
               totals.steps == 0 ? "before training" : fmt::format("after step {}", totals.steps));
}

void Reporter::finish(const RunTotals& totals) {
  const auto per_second = [&](int64_t count) { return static_cast<double>(count) / totals.seconds; };
  const nlohmann::ordered_json results{{"epoch", totals.epochs},
                                       {"train_loss", totals.mean_loss()},
                                       {"train_runtime", totals.seconds},
                                       {"train_samples", run_.records},
                                       {"train_samples_per_second", per_second(totals.records)},
                                       {"train_steps_per_second", per_second(totals.steps)},
                                       {"train_tokens_per_second", per_second(totals.tokens)}};
  write_file(run_.output_dir / "train_results.json", results.dump(2) + "\n");
  console_.say("trained {} steps in {} at {:.0f} tokens/s, mean loss {:.4f}; the model is in {}",
               totals.steps, clock_time(totals.seconds), per_second(totals.tokens), totals.mean_loss(),
               run_.output_dir.string());
}

}  // namespace strain
