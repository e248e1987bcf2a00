#include <array>

#include "trainer/config/values.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

// `--resume_from_checkpoint true` means the output folder. This stands in for it until all flags are parsed.
constexpr std::string_view kOutputFolder{"\0", 1};

SaveStrategy save_strategy(const Given& given) {
  const std::string word = choice(given, "no steps epoch best");
  if (word == "best") return SaveStrategy::kBest;
  if (word == "no") return SaveStrategy::kNo;
  return word == "steps" ? SaveStrategy::kSteps : SaveStrategy::kEpoch;
}

// As in transformers, 0 or less means no limit.
std::optional<int64_t> total_limit(const Given& given) {
  if (to_number(given.text).value_or(1) <= 0 || given.text == "None") return std::nullopt;
  return count(given);
}

void set_checkpoint(Arguments& arguments, const Given& given) {
  CheckpointFlags& flags = arguments.train.checkpoints;
  const std::string word = ascii_lower_case(given.text);
  flags.may_resume = word != "false";
  flags.resume_from_checkpoint = word == "false" || word == "none" ? ""
                                 : word == "true"                  ? std::string(kOutputFolder)
                                                                   : name(given);
}

std::string destination(const Given& given) {
  if (!given.text.starts_with("s3://"))
    reject(given, "s3://BUCKET/PREFIX. The model is always written to the output folder too");
  return given.text;
}

std::string metric_name(const Given& given) {
  const std::string text = name(given);
  if (text == "None") return "";
  return text.starts_with("eval_") && text != "eval_" ? text.substr(5) : text;
}

// clang-format off
constexpr std::array kCheckpointOptions = std::to_array<Option>({
  {"overwrite_output_dir", "", kTrain, "Output", "Replace an earlier run instead of resuming it, unless the job was requeued",
   SET(train.checkpoints.overwrite_output_dir, boolean(given))},
  {"export_to", "URL", kTrain, "Output", "Upload the finished model to this s3:// prefix",
   SET(train.checkpoints.export_to, destination(given))},

  {"save_strategy", "WHEN", kTrain, "Checkpoints", "When to save: steps, epoch, best or no; all but no also save at the end [steps]",
   SET(train.checkpoints.save_strategy, save_strategy(given))},
  {"save_steps", "N", kTrain, "Checkpoints", "Steps between checkpoints, or a fraction of all steps [500]",
   SET(train.checkpoints.save_steps, interval(given))},
  {"save_minutes", "X", kTrain, "Checkpoints", "Also save after X minutes without a checkpoint",
   SET(train.checkpoints.save_minutes, number(given, kPositive))},
  {"save_total_limit", "N", kTrain, "Checkpoints", "Keep only the newest N checkpoints [all]",
   SET(train.checkpoints.save_total_limit, total_limit(given))},
  {"save_in_background", "", kTrain, "Checkpoints", "Keep training while saving, if host memory allows [true]",
   SET(train.checkpoints.save_in_background, boolean(given))},
  {"resume_from_checkpoint", "DIR", kTrain, "Checkpoints", "The checkpoint to resume from [the newest complete one in --output_dir]",
   set_checkpoint},
  {"accept_changes", "", kTrain, "Checkpoints", "Resume even if the model, the data or a setting has changed",
   SET(train.checkpoints.accept_changes, boolean(given))},
  {"load_best_model_at_end", "", kTrain, "Checkpoints", "Save each best evaluation's weights, and end with the best of all",
   SET(train.checkpoints.best.load_at_end, boolean(given))},
  {"metric_for_best_model", "NAME", kTrain, "Checkpoints", "The held-out score that says which model is the best [loss]",
   SET(train.checkpoints.best.metric, metric_name(given))},
  {"greater_is_better", "", kTrain, "Checkpoints", "Whether a higher score is better [true, except for a loss or an error]",
   SET(train.checkpoints.best.greater_is_better, boolean(given))},
  {"early_stopping_patience", "N", kTrain, "Checkpoints", "Stop after N evaluations in a row that are no better than the best",
   SET(train.checkpoints.best.patience, count(given))},
  {"early_stopping_threshold", "X", kTrain, "Checkpoints", "For early stopping, count only a gain of more than X as better [0]",
   SET(train.checkpoints.best.threshold, number(given, kNonNegative))},
});
// clang-format on

bool is_lower_better(std::string_view metric) {
  return metric.ends_with("loss") || metric == "perplexity" || metric == "mse" || metric == "mae";
}

void finish_best_model(Arguments& arguments) {
  TrainFlags& train = arguments.train;
  BestModelFlags& best = train.checkpoints.best;
  const SaveStrategy strategy = train.checkpoints.save_strategy;
  const char* needs_metric = best.load_at_end                  ? "--load_best_model_at_end"
                             : best.patience                   ? "--early_stopping_patience"
                             : strategy == SaveStrategy::kBest ? "--save_strategy best"
                                                               : nullptr;
  if (best.load_at_end && strategy == SaveStrategy::kNo) {
    arguments.mistakes.add(
        "--load_best_model_at_end needs checkpoints, and --save_strategy is no. Give --save_strategy best.");
  }
  if (needs_metric != nullptr && best.metric.empty()) best.metric = "loss";
  if (train.eval_strategy == EvalStrategy::kNo && !best.metric.empty()) {
    best.metric.clear();
    if (needs_metric == nullptr) {
      train.notes.emplace_back("--metric_for_best_model has no effect without --eval_strategy");
    } else if (!arguments.mistakes.mention("--eval_strategy")) {
      arguments.mistakes.add(fmt::format(
          "{} compares evaluations during training. Give --eval_strategy steps or epoch.", needs_metric));
    }
  } else if (best.metric.empty() && best.greater_is_better) {
    train.notes.emplace_back("--greater_is_better has no effect without --metric_for_best_model");
  }
  if (best.threshold > 0 && !best.patience)
    train.notes.emplace_back("--early_stopping_threshold has no effect without --early_stopping_patience");
  best.greater_is_better = best.greater_is_better.value_or(!is_lower_better(best.metric));
}

}  // namespace

std::span<const Option> checkpoint_options() { return kCheckpointOptions; }

void finish_checkpoint(Command /*command*/, Arguments& arguments) {
  CheckpointFlags& flags = arguments.train.checkpoints;
  if (flags.resume_from_checkpoint == kOutputFolder)
    flags.resume_from_checkpoint = arguments.train.output_dir;
  if (flags.save_steps != CheckpointFlags().save_steps && flags.save_strategy != SaveStrategy::kSteps)
    arguments.train.notes.emplace_back("--save_steps has no effect without --save_strategy steps");
  finish_best_model(arguments);
}

}  // namespace strain::config
