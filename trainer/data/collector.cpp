#include "trainer/data/collector.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "trainer/data/files/column_names.h"
#include "trainer/data/task_rules.h"

namespace strain {

Collector::Collector(const Recipe& recipe, const Tokenizer& tokenizer, Grouping grouping,
                     std::optional<int64_t> max_examples, TokenWriter& writer)
    : recipe_(recipe),
      labeler_(recipe.task->labeler(recipe, tokenizer)),
      packs_(grouping == Grouping::kPack),
      unknown_id_(tokenizer.unknown_id().value_or(-1)),
      max_examples_(max_examples.value_or(INT64_MAX)),
      writer_(writer) {
  if (grouping == Grouping::kJoin) joiner_.emplace(recipe.max_seq_length.value());
}

bool Collector::add(const SourcedRecord& from, Encoded encoded) {
  std::vector<Example>& examples = encoded.examples;
  items_ += std::max<int64_t>(
      std::ssize(examples) + std::ranges::count(encoded.record_notes, kLeftOut, &RecordNote::verb), 1);
  examples_ += std::ssize(examples);
  count_notes(from, encoded);
  for (const Example& example : examples) {
    tokens_ += std::ssize(example.source) + std::ssize(example.target);
    unknown_tokens_ +=
        std::ranges::count(example.source, unknown_id_) + std::ranges::count(example.target, unknown_id_);
  }

  if (joiner_) {
    write(joiner_->add(examples.empty() ? std::span<const int32_t>() : examples.front().source));
  } else if (packs_) {
    std::ranges::move(examples, std::back_inserter(unpacked_));
    if (std::ssize(unpacked_) >= kGroupSize) write_packs();
  } else {
    write(examples, {from.source->place(from.raw.start.line), static_cast<int64_t>(from.file)});
  }
  return !is_full();
}

std::vector<DataNote> Collector::finish() {
  if (packs_) write_packs();
  std::vector<DataNote> notes;
  if (items_ == 0) notes.push_back({"there are no records"});
  if (!unread_.empty()) notes.push_back({"did not read " + listed(unread_), DataNote::kUnreadColumns});
  for (const auto& [record_note, tally] : tallies_) {
    notes.push_back({fmt::format("{} {} of {} {}, the first on {}", record_note.verb, tally.count, items_,
                                 record_note.rest, tally.first_place),
                     tally.first_file});
  }
  if (joiner_ && joiner_->tokens_left_out() > 0 && !is_full()) {
    notes.push_back({fmt::format("left out {} of {} tokens that fill no whole block of {} (--max_seq_length)",
                                 joiner_->tokens_left_out(), tokens_, recipe_.max_seq_length.value_or(0))});
  }
  if (unlabelled_ > 0) {
    notes.push_back({fmt::format("left out {} of {} examples that have no token to predict", unlabelled_,
                                 unlabelled_ + writer_.size())});
  }
  if (packs_ && examples_ > 0) {
    notes.push_back({fmt::format("packed {} examples into {} of up to {} tokens", examples_, writer_.size(),
                                 recipe_.max_seq_length.value_or(0))});
  }
  // A few unknown tokens are normal. Many suggest a language or a script that the model was not made for.
  if (const int64_t percent = 100 * unknown_tokens_ / std::max<int64_t>(tokens_, 1); percent >= 2) {
    notes.push_back(
        {fmt::format("{}% of the tokens stand for characters that the tokenizer does not know", percent)});
  }
  return notes;
}

void Collector::count_notes(const SourcedRecord& from, const Encoded& encoded) {
  for (const RecordNote& record_note : encoded.record_notes) {
    Tally& tally = tallies_[record_note];
    if (tally.count++ == 0)
      tally = {1, from.source->place(from.raw.start.line), static_cast<int64_t>(from.file)};
  }
  for (const std::string& name : encoded.unread) {
    if (unread_.size() <= kMaxListedNames && std::ranges::count(unread_, name) == 0) unread_.push_back(name);
  }
}

void Collector::write(const std::vector<Example>& examples, const DataNote& place) {
  for (const Example& example : examples) {
    if (is_full()) return;
    const int64_t candidates = labeler_->candidates(example);
    if (candidates == 0) {
      ++unlabelled_;
    } else {
      writer_.append(example, candidates, place);
    }
  }
}

void Collector::write_packs() {
  write(pack(std::exchange(unpacked_, {}), recipe_.max_seq_length.value_or(0)));
}

}  // namespace strain
