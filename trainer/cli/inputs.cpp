#include "trainer/cli/inputs.h"

#include <array>

#include "runtime/error.h"
#include "trainer/cli/locate.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/loader.h"
#include "trainer/hub/environment.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

struct Selections {
  Selection train;
  Selection held_out;
};

// As in transformers' scripts, a data set's own validation split is used only where a flag asks to evaluate,
// but it always keeps the training records whole.
Selections select_records(Job& job, const DataFlags& flags, bool training) {
  const auto locate = [&](const std::vector<std::string>& names) {
    const std::vector<std::string> local = locate_data_files(job, names);
    std::vector<std::filesystem::path> files;
    job.together([&] { files = list_files(local); });
    return files;
  };
  Selection train{.files = locate(flags.train_files), .max_samples = flags.max_train_samples};
  Selection held_out{
      .files = locate(flags.validation_files), .is_held_out = true, .max_samples = flags.max_eval_samples};
  bool splits = training && held_out.files.empty() && flags.held_out_percent() > 0;

  if (!flags.dataset_name.empty()) {
    const bool wants_validation = held_out.files.empty() && flags.holds_out();
    const DatasetFiles files =
        locate_dataset(job, flags.dataset_name, flags.dataset_config_name, {training, wants_validation});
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
  return {train, held_out};
}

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

Inputs load_inputs(Job& job, const DataFlags& flags, const Tokenizer& tokenizer, const ModelLimits& limits,
                   bool training) {
  const Console console(job);
  note_length(console, flags.recipe, tokenizer, limits);
  const Selections chosen = select_records(job, flags, training);
  std::filesystem::path default_cache;
  job.together([&] {
    if (flags.cache_folder.empty()) default_cache = hub::home_folder() / "strain-tokens";
  });
  SplitLoader loader(job, flags, default_cache, [&](std::string_view line) { console.note(line); });

  Inputs inputs;
  const auto load = [&](const Selection& selection) {
    const Split split(selection, with_known_columns(flags.recipe, flags.dataset_name), tokenizer, limits);
    std::unique_ptr<TokenFile> file = loader.load(split);
    std::unique_ptr<Dataset> data;
    const bool is_unasked = selection.is_held_out && selection.held_out_percent > 0 && !flags.must_evaluate;
    if (file->size() == 0 && is_unasked) {
      console.note(split.name() + ": it is too small for an example, so nothing is evaluated");
      return data;
    }
    const std::vector<std::string> notes = split.notes(*file);
    if (!selection.is_held_out) inputs.fingerprint = file->fingerprint();
    job.together([&] { data = split.dataset(std::move(file)); });
    console.notes(notes);
    return data;
  };
  if (training) inputs.train = load(chosen.train);
  if (training && flags.recipe.task == Task::kMlm)
    inputs.fingerprint += fmt::format("/{}", flags.recipe.mlm_probability);
  if (!chosen.held_out.files.empty()) inputs.held_out = load(chosen.held_out);
  return inputs;
}

}  // namespace strain
