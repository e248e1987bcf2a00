#include <array>

#include "trainer/config/values.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

// `--resume_from_checkpoint true` means the output folder. This stands in for it until all flags are parsed.
constexpr std::string_view kOutputFolder{"\0", 1};

SaveStrategy save_strategy(const Given& given) {
  const std::string word = choice(given, "no steps epoch", "best");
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

// clang-format off
constexpr std::array kCheckpointOptions = std::to_array<Option>({
  {"overwrite_output_dir", "", kTrain, "Output", "Replace an earlier run instead of resuming it, unless the job was requeued",
   SET(train.checkpoints.overwrite_output_dir, boolean(given))},
  {"export_to", "URL", kTrain, "Output", "Upload the finished model to this s3:// prefix",
   SET(train.checkpoints.export_to, destination(given))},

  {"save_strategy", "WHEN", kTrain, "Checkpoints", "When to save: steps, epoch or no; the first two also save at the end [steps]",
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
});
// clang-format on

}  // namespace

std::span<const Option> checkpoint_options() { return kCheckpointOptions; }

void finish_checkpoint(Command /*command*/, Arguments& arguments) {
  CheckpointFlags& flags = arguments.train.checkpoints;
  if (flags.resume_from_checkpoint == kOutputFolder)
    flags.resume_from_checkpoint = arguments.train.output_dir;
  if (flags.save_steps != CheckpointFlags().save_steps && flags.save_strategy != SaveStrategy::kSteps)
    arguments.train.notes.emplace_back("--save_steps has no effect without --save_strategy steps");
}

}  // namespace strain::config
