#include "trainer/data/tokenizing.h"

#include "runtime/error.h"
#include "trainer/data/collector.h"
#include "trainer/data/held_out.h"
#include "trainer/data/records.h"
#include "trainer/data/task_rules.h"
#include "trainer/tokenizer/media_placeholders.h"

namespace strain {
namespace {

// A batch is large enough to be worth taking the reader's lock for, and small enough to spread a small file
// over threads.
constexpr size_t kBatchBytes = 1 << 17;

// `failure` happened after the batch's records. It is thrown only if they do not give enough examples.
struct RecordBatch {
  std::vector<SourcedRecord> records;
  std::vector<Encoded> encoded;
  std::exception_ptr failure;
};

// Calls `use` with the decoded record, and adds the file and the line to any Error that it throws.
template <class Use>
auto with_record(const RecordSource& source, RawRecord raw, const Use& use) {
  const Record record = decode(source, std::move(raw));
  try {
    return use(record);
  } catch (const Error& error) {
    throw Error("{}, {}: {}", source.name, source.place(record.line), error.what());
  }
}

void check_ids(const Example& example, int64_t vocabulary_size) {
  for (const auto* ids : {&example.source, &example.target, &example.labels}) {
    for (const int32_t id : *ids) {
      if ((id >= 0 && id < vocabulary_size) || (id == kNoLabel && ids == &example.labels)) continue;
      throw Error("the token id {} is not in the model's vocabulary of {}. Use the model's own tokenizer.",
                  id, vocabulary_size);
    }
  }
}

class Tokenizing {
 public:
  Tokenizing(const Selection& selection, const Recipe& recipe, const Tokenizer& tokenizer,
             int64_t vocabulary_size, TokenWriter& writer)
      : encoder_(recipe.task->encoder(recipe, tokenizer)),
        vocabulary_size_(vocabulary_size),
        placeholders_(tokenizer),
        stream_(selection, encoder_->hints()),
        collector_(recipe, tokenizer, encoder_->grouping(),
                   recipe.task->traits.counts_examples ? selection.first_samples() : std::nullopt, writer) {
    if (!recipe.task->traits.counts_examples) records_left_ = selection.first_samples().value_or(INT64_MAX);
    if (selection.held_out_percent > 0) divide(selection);
  }

  std::vector<DataNote> run(const Workers& workers) {
    workers.run([&]() -> Workers::Piece {
      const auto batch = std::make_shared<RecordBatch>(read());
      if (batch->records.empty() && !batch->failure) return nullptr;
      return [this, batch] {
        encode(*batch);
        return [this, batch] { return collect(*batch); };
      };
    });
    for (const auto& [text, file] : stream_.notes()) notes_.push_back({text, static_cast<int64_t>(file)});
    std::ranges::move(collector_.finish(), std::back_inserter(notes_));
    return notes_;
  }

 private:
  void divide(const Selection& selection) {
    std::vector<RecordRange> starts, rests;
    FileShare total;
    for (const auto [records, held_out] :
         held_out_shares(selection.files, encoder_->hints(), selection.held_out_percent)) {
      starts.push_back({.end = held_out});
      rests.push_back({.first = held_out});
      total = {total.records + records, total.held_out + held_out};
    }
    stream_.restrict_to(selection.is_held_out ? starts : rests);
    if (selection.is_held_out) pick_columns_as_in_training(selection, rests);
    if (selection.is_held_out || total.held_out == 0) return;
    const bool is_one_file = selection.files.size() == 1;
    notes_.push_back(
        {fmt::format("{}{} of {} records are held out{} (--validation_split_percentage {})",
                     is_one_file ? "the first " : "", total.held_out, total.records,
                     is_one_file ? "" : ", from the start of each file", selection.held_out_percent)});
  }

  RecordBatch read() {
    RecordBatch batch;
    try {
      SourcedRecord record;
      for (size_t bytes = 0; bytes < kBatchBytes && records_left_ > 0 && stream_.next(record);
           --records_left_) {
        if (std::exchange(is_first_, false)) pick_columns(record);
        bytes += sizeof record + record.raw.bytes.size();
        batch.records.push_back(std::move(record));
      }
    } catch (const Error&) {
      batch.failure = std::current_exception();
      records_left_ = 0;
    }
    return batch;
  }

  void pick_columns(const SourcedRecord& first) {
    const auto pick = [&](const Record& record) { return encoder_->pick_columns(record); };
    if (const auto note = with_record(*first.source, first.raw, pick)) notes_.push_back({*note});
  }

  // The first held-out record may be in another file, whose columns come in another order.
  void pick_columns_as_in_training(const Selection& selection, const std::vector<RecordRange>& rests) {
    RecordStream training(selection.files, encoder_->hints());
    training.restrict_to(rests);
    if (SourcedRecord first; training.next(first)) {
      is_first_ = false;
      pick_columns(first);
    }
  }

  void encode(RecordBatch& batch) const {
    const auto encode_checked = [&](const Record& record) {
      Encoded encoded = encoder_->encode(record);
      for (const Example& example : encoded.examples) {
        placeholders_.refuse_in(example.source);
        check_ids(example, vocabulary_size_);
      }
      return encoded;
    };
    try {
      for (auto& [raw, source, file] : batch.records) {
        batch.encoded.push_back(with_record(*source, {raw.start, std::move(raw.bytes)}, encode_checked));
      }
    } catch (const Error&) {
      batch.failure = std::current_exception();
    }
  }

  bool collect(RecordBatch& batch) {
    for (size_t i = 0; i < batch.encoded.size(); ++i) {
      if (!collector_.add(batch.records[i], std::move(batch.encoded[i]))) return false;
    }
    if (batch.failure) std::rethrow_exception(batch.failure);
    return true;
  }

  std::unique_ptr<Encoder> encoder_;
  int64_t vocabulary_size_;
  MediaPlaceholders placeholders_;
  RecordStream stream_;
  int64_t records_left_ = INT64_MAX;
  bool is_first_ = true;
  Collector collector_;
  std::vector<DataNote> notes_;
};

}  // namespace

std::vector<DataNote> tokenize_records(const Selection& selection, const Recipe& recipe,
                                       const Tokenizer& tokenizer, int64_t vocabulary_size,
                                       const Workers& workers, TokenWriter& writer) {
  return Tokenizing(selection, recipe, tokenizer, vocabulary_size, writer).run(workers);
}

}  // namespace strain
