#include "trainer/run/datasets.h"

#include <set>

#include "runtime/error.h"
#include "trainer/chat/chat.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/loader.h"
#include "trainer/remote/environment.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

// Fills in the sequence length and the date, and tells the user if the length is less than they asked for.
Recipe settled(Recipe recipe, Job& job, const Tokenizer& tokenizer, const Model& model,
               const std::string& first_date) {
  const auto length = recipe.task->sequence_length(recipe, model.positions, tokenizer.model_max_length());
  if (length && recipe.max_seq_length && length != recipe.max_seq_length) {
    Console(job).note(
        fmt::format("--max_seq_length {} is lowered to {}, the {}", *recipe.max_seq_length, *length,
                    length == model.positions ? "model's positions" : "tokenizer's model_max_length"));
  }
  recipe.max_seq_length = length;
  if (recipe.task->traits.renders_chat && recipe.chat_date.empty())
    recipe.chat_date = first_date.empty() ? job.broadcast(local_date()) : first_date;
  return recipe;
}

}  // namespace

// As in transformers' scripts, a data set's own validation split is evaluated only if a flag asks for that.
// But if it has one, no training records are held out.
DataSelection select_records(Job& job, const DataFlags& flags, bool training, Commits& commits) {
  const auto locate = [&](const std::vector<std::string>& names, const char* split) {
    const std::vector<std::string> local = locate_data_files(job, names, commits);
    return job.make_together([&] { return list_files(local, split); });
  };
  Selection train{.files = locate(flags.train_files, "train"),
                  .max_samples = flags.max_train_samples,
                  .dataset_name = flags.dataset_name};
  Selection held_out{.files = locate(flags.validation_files, "validation"),
                     .is_held_out = true,
                     .max_samples = flags.max_eval_samples,
                     .dataset_name = flags.dataset_name};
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

Datasets load_datasets(Job& job, const DataFlags& flags, const DataSelection& chosen,
                       const Tokenizer& tokenizer, const Model& model, const std::string& first_date) {
  const Console console(job);
  Datasets data{.recipe = settled(flags.recipe, job, tokenizer, model, first_date)};
  const std::filesystem::path default_cache = job.make_together([&] {
    return flags.cache_folder.empty() ? remote::hf_home() / "strain-tokens" : std::filesystem::path();
  });
  SplitLoader loader(job, flags, default_cache, [&](std::string_view line) { console.note(line); });

  std::set<std::string> listed_columns;
  const auto load = [&](const Selection& selection, std::unique_ptr<Dataset>& examples,
                        std::string& fingerprint) {
    if (selection.files.empty()) return;
    const DataSplit split(selection, data.recipe, tokenizer, model.dimensions.vocabulary);
    std::unique_ptr<TokenFile> file = loader.load(split);
    const bool is_optional = selection.is_held_out && selection.held_out_percent > 0 && !flags.must_evaluate;
    if (file->size() == 0 && is_optional)
      return console.note(split.name() + ": it is too small for an example, so nothing is evaluated");
    const std::vector<DataNote> notes = file->notes();
    job.together([&] {
      fingerprint = split.fingerprint(*file);
      examples = split.dataset(std::move(file));
    });
    // Both splits usually have the same unread columns, and the user is told of them once.
    for (const DataNote& note : notes) {
      if (note.file != DataNote::kUnreadColumns || listed_columns.insert(note.text).second)
        console.note(split.message(note));
    }
  };
  load(chosen.train, data.train, data.fingerprint);
  load(chosen.held_out, data.held_out, data.held_out_fingerprint);
  return data;
}

}  // namespace strain
