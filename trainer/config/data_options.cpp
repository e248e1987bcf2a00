#include <array>

#include "trainer/config/values.h"

namespace strain::config {
namespace {

Task task(const Given& given) {
  const std::string word = choice(given, "summarization mlm clm sft");
  if (word == "summarization") return Task::kSummarization;
  return word == "mlm" ? Task::kMlm : word == "clm" ? Task::kClm : Task::kSft;
}

// clang-format off
constexpr std::array kOptions = std::to_array<Option>({
  {"task", "TASK", kWithData, "Data", "What to learn: summarization, mlm, clm or sft (required)",
   SET(train.data.recipe.task, task(given))},
  {"train_file", "FILE", kTrain, "Data", "The training records (required)",
   ADD(train.data.train_files, name(given))},
  {"validation_file", "FILE", kWithData, "Data", "The records to evaluate on",
   ADD(train.data.validation_files, name(given))},
  {"text_column", "NAME", kWithData, "Data", "The column of texts [the first]",
   SET(train.data.recipe.text_column, given.text)},
  {"summary_column", "NAME", kWithData, "Data", "The column of summaries [the second]",
   SET(train.data.recipe.summary_column, given.text)},
  {"source_prefix", "TEXT", kWithModel, "Data", "Put before each text, as in \"summarize: \"",
   SET(train.data.recipe.source_prefix, given.text)},
  {"max_source_length", "N", kWithModel, "Data", "Tokens kept of a text [1024]",
   SET(train.data.recipe.max_source_length, count(given))},
  {"max_target_length", "N", kWithData, "Data", "Tokens kept of a summary [128]",
   SET(train.data.recipe.max_target_length, count(given))},
  {"max_train_samples", "N", kTrain, "Data", "Train on the first N records only",
   SET(train.data.max_train_samples, count(given))},
  {"max_eval_samples", "N", kWithData, "Data", "Evaluate on the first N records only",
   SET(train.data.max_eval_samples, count(given))},
  {"max_seq_length block_size", "N", kWithData, "Data", "Tokens in a sequence, for mlm, clm and sft",
   SET(train.data.recipe.max_seq_length, count(given))},
  {"chat_template", "NAME", kWithModel, "Data", "The chat format [the model's own]",
   SET(train.data.recipe.chat_template, name(given))},
  {"dataset_name", "NAME", kWithData | kDownload, "Data", "A data set on the hub, in place of files",
   SET(train.data.dataset_name, name(given))},
  {"dataset_config_name", "NAME", kWithData | kDownload, "Data", "Which of its configurations",
   SET(train.data.dataset_config_name, name(given))},
});
// clang-format on

}  // namespace

std::span<const Option> data_options() { return kOptions; }

void finish_data(Command command, Arguments& arguments) {
  if (command != kTrain && command != kEvaluate) return;
  const DataFlags& data = arguments.train.data;
  require(data.recipe.task.has_value(), "--task", "summarization");
  if (command == kTrain) require(!data.train_files.empty(), "--train_file", "train.jsonl");
  if (command == kEvaluate) require(data.holds_out(), "--validation_file", "validation.jsonl");
  if (data.max_eval_samples && !data.holds_out()) {
    arguments.train.notes.emplace_back("--max_eval_samples has no effect without --validation_file");
  }
}

}  // namespace strain::config
