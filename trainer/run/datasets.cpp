#include "trainer/run/datasets.h"

#include <set>

#include "runtime/error.h"
#include "trainer/chat/chat.h"
#include "trainer/data/files/file_list.h"
#include "trainer/data/loader.h"
#include "trainer/remote/environment.h"
#include "trainer/report/console.h"
#include "trainer/run/mixing.h"

namespace strain {
namespace {

// Fills in the sequence length, the labels and the date, and tells the user if the length is less than they
// asked for.
Recipe settled(Recipe recipe, Job& job, const Tokenizer& tokenizer, const Model& model,
               const std::string& first_date) {
  const auto length = recipe.task->sequence_length(recipe, model.positions, tokenizer.model_max_length());
  if (length && recipe.max_seq_length && length != recipe.max_seq_length &&
      recipe.max_seq_length != kNoLengthLimit) {
    Console(job).note(
        fmt::format("--max_seq_length {} is lowered to {}, the {}", *recipe.max_seq_length, *length,
                    length == model.positions ? "model's positions" : "tokenizer's model_max_length"));
  }
  recipe.max_seq_length = length;
  if (model.classifier) recipe.classification.labels = model.classifier->labels;
  if (recipe.task->traits.renders_chat && recipe.chat_date.empty())
    recipe.chat_date = first_date.empty() ? job.broadcast(local_date()) : first_date;
  return recipe;
}

// Loads lists of selections, each list as one data set.
class ExampleLoader {
 public:
  struct Loaded {
    std::unique_ptr<Dataset> examples;  // null if there are none
    std::string fingerprint;
    std::vector<DatasetPart> parts;
  };

  ExampleLoader(Job& job, const DataFlags& flags, const Recipe& recipe, const Tokenizer& tokenizer,
                const Model& model)
      : job_(job),
        flags_(flags),
        recipe_(recipe),
        tokenizer_(tokenizer),
        vocabulary_size_(model.dimensions.vocabulary),
        console_(job),
        loader_(job, flags, job.make_together([&] {
          return flags.cache_folder.empty() ? remote::hf_home() / "strain-tokens" : std::filesystem::path();
        }),
                [this](std::string_view line) { console_.note(line); }) {}

  std::vector<int64_t> count_records(std::span<const Selection> selections) {
    std::vector<int64_t> counts;
    counts.reserve(selections.size());
    for (const Selection& selection : selections)
      counts.push_back(loader_.count_records({selection, recipe_, tokenizer_, vocabulary_size_}));
    return counts;
  }

  Loaded load(std::span<const Selection> selections) {
    Loaded loaded;
    std::vector<std::unique_ptr<Dataset>> datasets;
    Digest digest;
    int64_t size = 0;
    for (const Selection& selection : selections) {
      if (selection.files.empty()) continue;
      const DataSplit split(selection, recipe_, tokenizer_, vocabulary_size_);
      std::unique_ptr<TokenFile> file = loader_.load(split);
      if (file->size() == 0 && may_be_empty(selection)) {
        console_.note(fmt::format("{}: it is too small for an example, so {} is evaluated", split.name(),
                                  selection.sample ? "none of it" : "nothing"));
        continue;
      }
      const std::vector<DataNote> notes = file->notes();
      job_.together([&] {
        loaded.fingerprint = split.fingerprint(*file);
        datasets.push_back(split.dataset(std::move(file)));
      });
      show_notes(split, notes);
      digest.add_field(loaded.fingerprint);
      loaded.parts.push_back({selection.part_name, size, datasets.back()->size()});
      size += datasets.back()->size();
    }
    if (datasets.size() > 1) loaded.fingerprint = digest.hex();
    if (!datasets.empty()) loaded.examples = join_datasets(std::move(datasets));
    return loaded;
  }

 private:
  bool may_be_empty(const Selection& selection) const {
    return selection.is_held_out &&
           (selection.sample || (selection.held_out_percent > 0 && !flags_.must_evaluate));
  }

  // The splits usually have the same unread columns, and the user is told of them once.
  void show_notes(const DataSplit& split, std::span<const DataNote> notes) {
    for (const DataNote& note : notes) {
      if (note.file != DataNote::kUnreadColumns || listed_columns_.insert(note.text).second)
        console_.note(split.message(note));
    }
  }

  Job& job_;
  const DataFlags& flags_;
  const Recipe& recipe_;
  const Tokenizer& tokenizer_;
  int64_t vocabulary_size_;
  Console console_;
  SplitLoader loader_;
  std::set<std::string> listed_columns_;
};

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
  if (!flags.mixture.parts.empty()) {
    const std::vector<Selection> parts = locate_mixture(job, flags, commits);
    for (const Selection& part : parts)
      train.files.insert(train.files.end(), part.files.begin(), part.files.end());
    if (!flags.may_evaluate) held_out.files.clear();
    return {train, held_out, parts, training};
  }
  bool splits = training && held_out.files.empty() && flags.held_out_percent() > 0;

  if (!flags.dataset_name.empty()) {
    const bool wants_validation = held_out.files.empty() && flags.holds_out();
    // TRL evaluates on the split "test". That is the last resort here, since a test set is usually kept for
    // the end.
    const DatasetSplits wanted{training, wants_validation, flags.dataset_train_split,
                               flags.dataset_test_split,
                               /*accepts_test=*/!splits};
    const DatasetFiles files = locate_dataset(job, flags, wanted, commits);
    if (files.validation_name == "test" && flags.dataset_test_split.empty())
      Console(job).note(flags.dataset_name + ": it has no validation split, so its test split is evaluated");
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
  Datasets data{.recipe = settled(flags.recipe, job, tokenizer, model, first_date)};
  ExampleLoader loader(job, flags, data.recipe, tokenizer, model);
  MixedRecords records{{chosen.train}, {chosen.held_out}};
  const bool mixes_held_out = !chosen.mixture.empty() && flags.validation_files.empty() && flags.may_evaluate;
  if (!chosen.mixture.empty()) {
    const MixedRecords mixed = mix(job, flags, chosen.mixture, loader.count_records(chosen.mixture));
    records.train = chosen.is_for_training ? mixed.train : std::vector<Selection>();
    if (mixes_held_out) records.held_out = mixed.held_out;
  }

  ExampleLoader::Loaded train = loader.load(records.train), held_out = loader.load(records.held_out);
  job.together([&] {
    if (!mixes_held_out || !flags.must_evaluate || held_out.examples) return;
    throw Error(
        "{}: the mixture holds out no example to evaluate on. Add or raise test_split_size, or give "
        "--validation_file.",
        flags.mixture.parts.front().place);
  });
  data.train = std::move(train.examples);
  data.fingerprint = train.fingerprint;
  data.held_out = std::move(held_out.examples);
  data.held_out_fingerprint = held_out.fingerprint;
  if (mixes_held_out && chosen.mixture.size() > 1) data.held_out_parts = held_out.parts;
  return data;
}

}  // namespace strain
