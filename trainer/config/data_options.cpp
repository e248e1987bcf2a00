#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/config/values.h"
#include "trainer/config/words.h"

namespace strain::config {
namespace {

const TaskRules* task(TaskList tasks, const Given& given) {
  const std::vector<std::string> names = task_names(tasks);
  return tasks[std::ranges::find(names, choice(given, join(names, " "))) - names.begin()];
}

std::string date(const Given& given) {
  std::tm day{};
  const char* end = strptime(given.text.c_str(), "%Y-%m-%d", &day);
  const std::chrono::year_month_day parsed =
      std::chrono::year(1900 + day.tm_year) / (day.tm_mon + 1) / day.tm_mday;
  if (end == nullptr || *end != '\0' || given.text.size() != 10 || !parsed.ok())
    reject(given, "a date such as 2025-01-31");
  return given.text;
}

// The leading "./" keeps a file named, say, "chatml" from being taken for the built-in format.
void set_template_path(Arguments& arguments, const Given& given) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(given.text, absent)) {
    arguments.train.data.recipe.chat_template = std::filesystem::path(".") / given.text;
  } else if (given.text.ends_with(".jinja") || given.text.ends_with(".j2")) {
    reject(given, "a Jinja file that exists, or a model");
  } else {
    arguments.train.model.chat_template_model = name(given);
  }
}

constexpr Range kPercentage{0, 99.999, false, "a number from 0 to below 100"};
constexpr Range kProbability{kPositive.lowest, 1, false, "a number above 0, up to 1"};

// clang-format off
constexpr std::array kDataOptions = std::to_array<Option>({
  {"task", "TASK", kWithData, "Data", "What to train for: {tasks} (required)",
   SET(train.data.recipe.task, task(arguments.tasks, given))},
  {"train_file", "FILE...", kTrain | kDownload, "Data", "The training data, as files or glob patterns",
   ADD(train.data.train_files, name(given))},
  {"validation_file", "FILE...", kWithData | kDownload, "Data", "The data to evaluate on, as files or glob patterns",
   ADD(train.data.validation_files, name(given))},
  {"dataset_name", "NAME", kWithData | kDownload, "Data", "A data set on the Hugging Face hub, instead of files",
   SET(train.data.dataset_name, name(given))},
  {"dataset_config_name dataset_config", "NAME", kWithData | kDownload, "Data", "The data set's configuration (subset)",
   SET(train.data.dataset_config_name, name(given))},
  {"dataset_revision", "REVISION", kWithData | kDownload, "Data", "The data set's branch, tag or commit [main]",
   SET(train.data.dataset_revision, revision(given))},
  {"validation_split_percentage", "X", kTrain, "Data", "Percent of the training data to hold out [{held_out_percents}]",
   SET(train.data.validation_split_percentage, number(given, kPercentage))},
  {"max_train_samples", "N", kTrain, "Data", "Train on only the first N records, or N examples if texts are joined",
   SET(train.data.max_train_samples, count(given))},
  {"max_eval_samples", "N", kWithData, "Data", "Evaluate on only N records",
   SET(train.data.max_eval_samples, count(given))},
  {"data_cache_dir", "FOLDER", kWithData, "Data", "Where to cache tokenized data [$HF_HOME/strain-tokens]",
   SET(train.data.cache_folder, name(given))},
  {"overwrite_cache", "", kWithData, "Data", "Tokenize again, even if the result is cached",
   SET(train.data.overwrite_cache, boolean(given))},
  {"preprocessing_num_workers dataset_num_proc", "N", kWithData, "Data", "The number of threads that tokenize [one per core]",
   SET(train.data.workers, count(given))},

  {"text_column", "NAME", kWithData, "Task", "The column with the text [mlm, clm: text; otherwise the first]",
   SET(train.data.recipe.text_column, given.text)},
  {"summary_column", "NAME", kWithData, "Task", "The column with the summary [the second]",
   SET(train.data.recipe.summary_column, given.text)},
  {"source_lang", "CODE", kWithModel, "Task", "translation: the language to translate from, such as en",
   SET(train.data.recipe.source_lang, name(given))},
  {"target_lang", "CODE", kWithModel, "Task", "translation: the language to translate into, such as de",
   SET(train.data.recipe.target_lang, name(given))},
  {"source_prefix", "TEXT", kWithModel, "Task", "Text to put before each input, such as \"summarize: \"",
   SET(train.data.recipe.source_prefix, given.text)},
  {"max_source_length", "N", kWithModel, "Task", "Truncate each text to summarize or translate to N tokens [1024]",
   SET(train.data.recipe.max_source_length, count(given))},
  {"max_target_length", "N", kWithData, "Task", "Truncate each summary or translation to N tokens [128]",
   SET(train.data.recipe.max_target_length, count(given))},
  {"val_max_target_length", "N", kWithData, "Task", "Truncate each held-out target to N tokens [--max_target_length]",
   SET(train.data.recipe.val_max_target_length, count(given))},
  {"max_seq_length block_size", "N", kWithData, "Task", "The sequence length in tokens [clm: the model's; otherwise up to 1024]",
   SET(train.data.recipe.max_seq_length, count(given))},
  {"line_by_line", "", kWithData, "Task", "mlm, clm: make each text one example, instead of joining texts",
   SET(train.data.recipe.line_by_line, boolean(given))},
  {"keep_linebreaks", "", kWithData, "Task", "Keep the line breaks of a text file [true for clm]",
   SET(train.data.recipe.keep_linebreaks, boolean(given))},
  {"no_keep_linebreaks", "", kWithData, "Task", "Drop the line breaks of a text file",
   SET(train.data.recipe.keep_linebreaks, !boolean(given))},
  {"mlm_probability", "X", kWithData, "Task", "mlm: the fraction of tokens to mask and predict [0.15]",
   SET(train.data.recipe.mlm_probability, number(given, kProbability))},
  {"separate_documents", "", kWithData, "Task", "clm: end each whole document with the EOS token [true]",
   SET(train.data.recipe.separate_documents, boolean(given))},
  {"chat_template", "TEMPLATE", kWithModel, "Task", "A built-in chat format, a Jinja file or Jinja text [the model's own]",
   SET(train.data.recipe.chat_template, name(given))},
  {"chat_template_path", "PATH", kWithModel | kDownload, "Task", "A Jinja file, or a model whose template and added tokens to take, as in TRL",
   set_template_path},
  {"chat_template_date", "DATE", kWithModel, "Task", "Today's date for the chat template [the day the run first started]",
   SET(train.data.recipe.chat_date, date(given))},
  {"assistant_only_loss", "", kWithData, "Task", "sft: compute the loss only on the assistant's answers [true]",
   SET(train.data.recipe.assistant_only_loss, boolean(given))},
  {"ignore_columns", "NAME...", kWithData, "Task", "Columns and message keys to ignore",
   ADD(train.data.recipe.ignore_columns, name(given))},
  {"packing", "", kTrain, "Task", "sft: pack several examples into each sequence",
   SET(train.data.recipe.packing, boolean(given))},
});
// clang-format on

void note_other_tasks_flags(const Recipe& recipe, std::vector<std::string>& notes) {
  const Recipe defaults;
  std::vector<std::string> ignored;
  const std::vector<std::string_view> obeyed = recipe.task->flags(recipe);
  const auto check = [&](const char* flag, bool is_given) {
    if (is_given && std::ranges::count(obeyed, flag) == 0) ignored.emplace_back(flag);
  };
  check("--text_column", !recipe.text_column.empty());
  check("--summary_column", !recipe.summary_column.empty());
  check("--source_lang", !recipe.source_lang.empty());
  check("--target_lang", !recipe.target_lang.empty());
  check("--source_prefix", !recipe.source_prefix.empty());
  check("--max_source_length", recipe.max_source_length != defaults.max_source_length);
  check("--max_target_length", recipe.max_target_length != defaults.max_target_length);
  check("--val_max_target_length", recipe.val_max_target_length.has_value());
  check("--line_by_line", recipe.line_by_line);
  check("--keep_linebreaks", recipe.keep_linebreaks.has_value());
  check("--mlm_probability", recipe.mlm_probability != defaults.mlm_probability);
  check("--chat_template_date", !recipe.chat_date.empty());
  check("--assistant_only_loss", !recipe.assistant_only_loss);
  check("--ignore_columns", !recipe.ignore_columns.empty());
  check("--separate_documents", !recipe.separate_documents);
  check("--packing", recipe.packing);
  if (!ignored.empty()) notes.push_back(join(ignored) + ": no effect on this --task");
  if (!recipe.chat_template.empty() && !recipe.task->traits.renders_chat)
    notes.emplace_back("--chat_template is exported with the model, but this --task does not use it");
}

void require_task(Arguments& arguments) {
  if (arguments.train.data.recipe.task != nullptr || arguments.mistakes.mention("--task")) return;
  arguments.mistakes.add(fmt::format("--task is required. The choices are {}.",
                                     join_as_prose(task_names(arguments.tasks), "and")));
}

void check_sources(Command command, Arguments& arguments) {
  const DataFlags& data = arguments.train.data;
  std::vector<std::string>& notes = arguments.train.notes;
  const char* files_flag = command == kTrain ? "--train_file" : "--validation_file";
  const bool has_files = !(command == kTrain ? data.train_files : data.validation_files).empty();
  if (data.dataset_name.empty()) {
    if (!has_files && data.mixture.parts.empty() && !arguments.mistakes.mention("--dataset_name")) {
      report_missing(arguments, files_flag, command == kTrain ? "train.jsonl" : "validation.jsonl");
    }
    if (!data.dataset_config_name.empty())
      notes.emplace_back("--dataset_config_name has no effect without --dataset_name");
    if (!data.dataset_revision.empty())
      notes.emplace_back("--dataset_revision has no effect without --dataset_name");
  } else if (has_files) {
    arguments.mistakes.add(
        fmt::format("--dataset_name and {} both give the records. Drop one of them.", files_flag));
  }
  if (data.validation_split_percentage > 0 && !data.validation_files.empty()) {
    notes.emplace_back("--validation_split_percentage has no effect, because --validation_file is given");
  }
  if (data.max_eval_samples && !data.holds_out()) {
    notes.emplace_back("--max_eval_samples has no effect without --validation_file");
  }
}

}  // namespace

std::span<const Option> data_options() { return kDataOptions; }

void finish_data(Command command, Arguments& arguments) {
  TrainFlags& train = arguments.train;
  DataFlags& data = train.data;
  data.must_evaluate = command == kEvaluate || arguments.do_eval == true || train.eval_on_start ||
                       train.eval_strategy != EvalStrategy::kNo;
  data.may_evaluate = data.must_evaluate || arguments.do_eval != false;
  if (command == kPreview) command = kTrain;
  if (command != kTrain && command != kEvaluate) return;
  require_task(arguments);
  check_sources(command, arguments);
  if (data.recipe.task != nullptr) {
    note_other_tasks_flags(data.recipe, train.notes);
    arguments.mistakes.collect([&] { data.recipe.task->check(data.recipe); });
  }
  if (data.cache_folder.empty()) data.cache_folder = environment_variable("STRAIN_DATA_CACHE");
}

}  // namespace strain::config
