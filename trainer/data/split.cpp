#include "trainer/data/split.h"

#include "runtime/error.h"
#include "trainer/data/held_out.h"
#include "trainer/data/labeler.h"
#include "trainer/data/task_rules.h"
#include "trainer/kernels/random.h"

namespace strain {
namespace {

// Raise this whenever any input starts to give different examples or notes, so that old cache files are not
// used.
constexpr int kTokenizingVersion = 3;

// A data set of `size` evenly spaced examples from a token file.
class CachedDataset : public Dataset {
 public:
  CachedDataset(std::unique_ptr<TokenFile> file, int64_t size, std::unique_ptr<Labeler> labeler,
                const DataSplit& split)
      : file_(std::move(file)),
        size_(size),
        labeler_(std::move(labeler)),
        name_(split.name()),
        sources_(split.files()) {}

  int64_t size() const override { return size_; }
  LengthStats length_stats() const override { return file_->length_stats(); }

  Extent extent(int64_t record) const override {
    const TokenEntry entry = file_->entry(stored(record));
    return {entry.source, entry.target};
  }

  BatchShape shape(int64_t record) const override { return file_->shape(stored(record)); }

  int64_t label_count(int64_t record, uint64_t draw) const override {
    return labeler_->label_count(file_->entry(stored(record)).label_candidates, derive(draw, record));
  }

  Example example(int64_t record, uint64_t draw) const override {
    Example example = file_->example(stored(record));
    labeler_->add_labels(example, derive(draw, record));
    return example;
  }

  std::string place(int64_t record) const override {
    const auto known = file_->places().find(stored(record));
    if (known == file_->places().end()) return name_ + ", " + Dataset::place(record);
    return sources_.at(known->second.file).string() + ", " + known->second.text;
  }

 private:
  int64_t stored(int64_t record) const {
    return (record * (file_->size() / size_)) + (record * (file_->size() % size_) / size_);
  }

  std::unique_ptr<TokenFile> file_;
  int64_t size_;
  std::unique_ptr<Labeler> labeler_;
  std::string name_;
  std::vector<std::filesystem::path> sources_;
};

}  // namespace

DataSplit::DataSplit(Selection selection, const Recipe& recipe, const Tokenizer& tokenizer,
                     int64_t vocabulary_size)
    : selection_(std::move(selection)),
      recipe_(recipe.task->recipe_for(selection_, recipe)),
      tokenizer_(tokenizer),
      vocabulary_size_(vocabulary_size) {}

std::string DataSplit::name() const {
  const size_t others = selection_.files.size() - 1;
  std::string name = selection_.files.front().string();
  if (others > 0) name += fmt::format(" and {} more {}", others, others == 1 ? "file" : "files");
  const bool is_divided = selection_.held_out_percent > 0 || selection_.sample;
  return selection_.is_held_out && is_divided ? name + ", held-out part" : name;
}

std::string DataSplit::key(const std::function<std::string(const std::filesystem::path&)>& describe) const {
  Digest digest;
  digest.add_field(kTokenMagic);
  digest.add_field(fmt::format("{} {}", STRAIN_VERSION, kTokenizingVersion));
  digest.add_field(tokenizer_.fingerprint());
  digest.add_field(recipe_.task->encoder(recipe_, tokenizer_)->settings());
  digest.add_field(fmt::format("{} {} {} {}", vocabulary_size_, selection_.held_out_percent,
                               selection_.held_out_percent > 0 && selection_.is_held_out,
                               selection_.first_samples().value_or(0)));
  if (const std::optional<RecordSample>& sample = selection_.sample)
    digest.add_field(
        fmt::format("sample {} {} {} {}", sample->pool, sample->first, sample->end, sample->seed));
  for (const std::string& column : selection_.columns) digest.add_field("column " + column);
  for (const std::filesystem::path& file : selection_.files) {
    digest.add_field(format_ending(file));
    digest.add_field(describe(file));
  }
  return digest.hex();
}

int64_t DataSplit::count_records() const {
  return count_all_records(selection_, recipe_.task->encoder(recipe_, tokenizer_)->hints());
}

std::vector<DataNote> DataSplit::tokenize(const Workers& workers, TokenWriter& writer) const {
  return tokenize_records(selection_, recipe_, tokenizer_, vocabulary_size_, workers, writer);
}

std::string DataSplit::message(const DataNote& note) const { return name() + ": " + located(note); }

std::string DataSplit::fingerprint(const TokenFile& file) const {
  if (selection_.is_held_out) return file.fingerprint();
  return file.fingerprint() + recipe_.task->labeler(recipe_, tokenizer_)->settings();
}

std::unique_ptr<Dataset> DataSplit::dataset(std::unique_ptr<TokenFile> file) const {
  if (int64_t size = file->size(); size > 0) {
    if (selection_.spreads_samples()) size = std::min(size, selection_.max_samples.value_or(size));
    return std::make_unique<CachedDataset>(std::move(file), size, recipe_.task->labeler(recipe_, tokenizer_),
                                           *this);
  }
  std::string causes;
  for (const DataNote& note : file->notes()) causes += (causes.empty() ? "" : "; ") + located(note);
  const bool is_part = selection_.is_held_out && selection_.held_out_percent > 0;
  throw Error("{}: there is nothing to {} on: {}. {}.", name(), selection_.is_held_out ? "evaluate" : "train",
              causes,
              is_part ? "Raise --validation_split_percentage, or give --validation_file"
                      : recipe_.task->remedy_for_no_examples(recipe_));
}

std::string DataSplit::located(const DataNote& note) const {
  if (note.file < 0 || selection_.files.size() == 1) return note.text;
  return fmt::format("{} (in {})", note.text, selection_.files.at(note.file).string());
}

}  // namespace strain
