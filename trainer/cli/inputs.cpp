#include "trainer/cli/inputs.h"

#include <array>
#include <ctime>
#include <set>

#include "runtime/error.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/loader.h"
#include "trainer/remote/environment.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

// Of well-known data sets, whose first two columns are not the right ones.
Recipe with_known_columns(Recipe recipe, std::string_view dataset_name) {
  constexpr std::array<std::array<std::string_view, 3>, 4> kKnown{{{"samsum", "dialogue", "summary"},
                                                                   {"dialogsum", "dialogue", "summary"},
                                                                   {"pn_summary", "article", "summary"},
                                                                   {"thaisum", "body", "summary"}}};
  for (const auto& [name, text, summary] : kKnown) {
    if (recipe.task != Task::kSummarization || dataset_name.substr(dataset_name.find('/') + 1) != name)
      continue;
    if (recipe.text_column.empty()) recipe.text_column = text;
    if (recipe.summary_column.empty()) recipe.summary_column = summary;
  }
  return recipe;
}

void note_length(const Console& console, const Recipe& recipe, const Tokenizer& tokenizer,
                 const ModelLimits& limits) {
  if (recipe.task == Task::kSummarization || !recipe.max_seq_length) return;
  const int64_t length = sequence_length(recipe, limits.positions, tokenizer.model_max_length());
  if (length == recipe.max_seq_length) return;
  console.note(
      fmt::format("--max_seq_length {} is lowered to {}, the {}", *recipe.max_seq_length, length,
                  length == limits.positions ? "model's positions" : "tokenizer's model_max_length"));
}

}  // namespace

// As in transformers' scripts, a data set's own validation split is used only where a flag asks to evaluate,
// but it always keeps the training records whole.
Selections select_records(Job& job, const DataFlags& flags, bool training, Commits& commits) {
  const auto locate = [&](const std::vector<std::string>& names, const char* split) {
    const std::vector<std::string> local = locate_data_files(job, names, commits);
    std::vector<std::filesystem::path> files;
    job.together([&] { files = list_files(local, split); });
    return files;
  };
  Selection train{.files = locate(flags.train_files, "train"), .max_samples = flags.max_train_samples};
  Selection held_out{.files = locate(flags.validation_files, "validation"),
                     .is_held_out = true,
                     .max_samples = flags.max_eval_samples};
  bool splits = training && held_out.files.empty() && flags.held_out_percent() > 0;

  if (!flags.dataset_name.empty()) {
    const bool wants_validation = held_out.files.empty() && flags.holds_out();
    const DatasetFiles files = locate_dataset(job, flags, {training, wants_validation}, commits);
    train.files = files.train;
    if (wants_validation && !files.validation.empty()) {
      if (flags.validation_split_percentage > 0) {
        Console(job).note("--validation_split_percentage has no effect: the data set has a validation split");
      }
      splits = false;
      if (flags.must_evaluate) held_out.files = files.validation;
    }
  }
  if (splits) {
    held_out.files = train.files;
    train.held_out_percent = held_out.held_out_percent = flags.held_out_percent();
  }
  job.together([&] {
    if (!flags.must_evaluate || !held_out.files.empty()) return;
    throw Error(
        "{}: the data set has no validation split. Give --validation_split_percentage or --validation_file.",
        flags.dataset_name);
  });
  if (!flags.may_evaluate) held_out.files.clear();
  return {train, held_out};
}

Inputs load_inputs(Job& job, const DataFlags& flags, const Selections& chosen, const Tokenizer& tokenizer,
                   const ModelLimits& limits) {
  const Console console(job);
  note_length(console, flags.recipe, tokenizer, limits);
  Recipe recipe = with_known_columns(flags.recipe, flags.dataset_name);
  if (recipe.task == Task::kSft && recipe.chat_date.empty()) recipe.chat_date = todays_date(job);
  std::filesystem::path default_cache;
  job.together([&] {
    if (flags.cache_folder.empty()) default_cache = hub::home_folder() / "strain-tokens";
  });
  SplitLoader loader(job, flags, default_cache, [&](std::string_view line) { console.note(line); });

  Inputs inputs;
  std::set<std::string> listed_columns;  // both splits usually have the same unread ones
  const auto load = [&](const Selection& selection) {
    const Split split(selection, recipe, tokenizer, limits);
    std::unique_ptr<TokenFile> file = loader.load(split);
    std::unique_ptr<Dataset> data;
    const bool is_unasked = selection.is_held_out && selection.held_out_percent > 0 && !flags.must_evaluate;
    if (file->size() == 0 && is_unasked) {
      console.note(split.name() + ": it is too small for an example, so nothing is evaluated");
      return data;
    }
    const std::vector<std::string> notes = split.notes(*file);
    (selection.is_held_out ? inputs.held_out_fingerprint : inputs.fingerprint) = file->fingerprint();
    job.together([&] { data = split.dataset(std::move(file)); });
    for (const std::string& note : notes) {
      const size_t unread = note.find(": did not read ");
      if (unread == std::string::npos || listed_columns.insert(note.substr(unread)).second)
        console.note(note);
    }
    return data;
  };
  if (!chosen.train.files.empty()) inputs.train = load(chosen.train);
  if (recipe.task == Task::kMlm) inputs.fingerprint += fmt::format("/{}", flags.recipe.mlm_probability);
  if (!chosen.held_out.files.empty()) inputs.held_out = load(chosen.held_out);
  return inputs;
}

std::string todays_date(Job& job) {
  const std::time_t now = std::time(nullptr);
  std::tm day{};
  localtime_r(&now, &day);
  return job.exchange(fmt::format("{}-{:02}-{:02}", 1900 + day.tm_year, day.tm_mon + 1, day.tm_mday)).front();
}

}  // namespace strain
