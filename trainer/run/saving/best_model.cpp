#include "trainer/run/saving/best_model.h"

#include <algorithm>
#include <cmath>

#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain {

std::string describe_criterion(const BestModelFlags& flags) {
  return fmt::format("the {} {}", flags.greater_is_better == true ? "highest" : "lowest", flags.metric);
}

double metric_of(const Scores& scores, const BestModelFlags& flags) {
  std::vector<std::string> names;
  names.reserve(scores.size());
  for (const auto& [name, value] : scores) {
    if (name == flags.metric || name == "eval_" + flags.metric) return value;
    names.push_back(name);
  }
  throw Error(
      "--metric_for_best_model is {}, and this run's evaluation has no such metric. Choose {}. A metric of "
      "generated text needs --predict_with_generate.",
      in_quotes(flags.metric), config::join_as_prose(names, "or"));
}

bool judge_evaluation(BestSoFar& best, const Evaluation& evaluation, const BestModelFlags& flags,
                      bool has_checkpoint) {
  if (evaluation.step <= best.judged_step) return false;
  best.judged_step = evaluation.step;
  const double value = metric_of(evaluation.scores, flags);
  // Diverged weights still have an accuracy, so the loss must be finite too.
  const bool is_sound = std::isfinite(value) && std::isfinite(loss_of(evaluation.scores));
  const double gain =
      !best.value ? HUGE_VAL : (flags.greater_is_better == true ? value - *best.value : *best.value - value);
  best.evaluations_without_gain = is_sound && gain > flags.threshold ? 0 : best.evaluations_without_gain + 1;
  if (!is_sound || gain <= 0) return false;
  best.value = value;
  if (has_checkpoint) best.checkpoint = evaluation;
  return true;
}

bool is_out_of_patience(const std::optional<BestSoFar>& best, const BestModelFlags& flags) {
  return best && flags.patience && best->evaluations_without_gain >= *flags.patience;
}

// A checkpoint that a signal asked for is saved before its step is evaluated, so it lacks that evaluation.
bool has_stopped_early(const RunState& saved, const BestModelFlags& flags, const Timeline& timeline) {
  std::optional<BestSoFar> best = saved.best;
  const int64_t step = saved.totals.steps;
  if (best && best->judged_step < step && timeline.evaluates_after(step)) ++best->evaluations_without_gain;
  return is_out_of_patience(best, flags);
}

std::vector<ComparedSetting> settings_of_best_model(const BestModelFlags& flags) {
  std::vector<ComparedSetting> settings;
  if (flags.load_at_end) settings.push_back({"load_best_model_at_end", describe_criterion(flags)});
  if (flags.patience) {
    settings.push_back(
        {"early_stopping_patience", fmt::format("{} for {}, with a threshold of {}", *flags.patience,
                                                describe_criterion(flags), flags.threshold)});
  }
  return settings;
}

}  // namespace strain
