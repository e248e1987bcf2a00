#include "trainer/data/columns/pretokenized.h"

#include <algorithm>
#include <numeric>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// If the record has neither labels nor one of TRL's masks, every token is trained on.
std::vector<int32_t> labels_of(const Record& record, const std::vector<int32_t>& ids) {
  std::vector<int32_t> labels = read_aligned(record, "labels", ids.size()).value_or(ids);
  for (const char* column : {"completion_mask", "assistant_masks"}) {
    const auto mask = read_aligned(record, column, ids.size());
    for (size_t i = 0; mask && i < ids.size(); ++i) {
      const int32_t bit = (*mask)[i];
      if (bit != 0 && bit != 1) throw Error("column {} holds {}. Make it 0 or 1.", in_quotes(column), bit);
      if (bit == 0) labels[i] = kNoLabel;
    }
  }
  return labels;
}

// In a packed record, the positions start again at 0 with each example.
std::vector<int32_t> lengths_from_positions(const std::vector<int32_t>& positions) {
  std::vector<int32_t> lengths;
  for (const int32_t position : positions) {
    if (position == 0) lengths.push_back(0);
    if (lengths.empty() || position != lengths.back()++) {
      throw Error(
          "column \"position_ids\" holds {} where it should count on or start again at 0. Correct the "
          "record, "
          "or give --ignore_columns position_ids.",
          position);
    }
  }
  return lengths;
}

// Returns the lengths of the examples in a record. It has `padded` ids with its padding, and `count` without.
std::vector<int32_t> example_lengths(const Record& record, size_t padded, size_t count) {
  std::optional<std::vector<int32_t>> lengths = read_numbers(record, "seq_lengths");
  if (lengths && (std::ranges::any_of(*lengths, [](int32_t length) { return length <= 0; }) ||
                  std::cmp_not_equal(std::accumulate(lengths->begin(), lengths->end(), int64_t{0}), count))) {
    throw Error(
        "column \"seq_lengths\" should hold lengths above 0 that add up to the {} ids. Correct the record.",
        count);
  }
  if (const auto positions = read_aligned(record, "position_ids", padded); positions && count > 0) {
    const std::vector<int32_t> found = lengths_from_positions(unpadded(record, *positions));
    if (lengths && *lengths != found) {
      throw Error(
          "the columns \"seq_lengths\" and \"position_ids\" divide the ids differently. Keep one of the "
          "two.");
    }
    lengths = found;
  }
  return lengths.value_or(std::vector{static_cast<int32_t>(count)});
}

Record without_columns(Record record, std::span<const std::string> ignored) {
  std::erase_if(record.columns, [&](const std::string& column) {
    return is_among(column, ignored) && record.values.erase(column) > 0;
  });
  return record;
}

}  // namespace

std::optional<PretokenizedRecord> read_pretokenized(const Record& record,
                                                    std::span<const std::string> ignored) {
  if (record.find("input_ids") == nullptr) return std::nullopt;
  if (!ignored.empty()) return read_pretokenized(without_columns(record, ignored), {});
  const auto padded = read_numbers(record, "input_ids");
  if (!padded) return std::nullopt;
  const std::vector<int32_t> labels = unpadded(record, labels_of(record, *padded)),
                             ids = unpadded(record, *padded);
  PretokenizedRecord result;
  int64_t start = 0;
  for (const int32_t length : example_lengths(record, padded->size(), ids.size())) {
    const int64_t end = start + length;
    result.examples.push_back(
        {{ids.begin() + start, ids.begin() + end}, {labels.begin() + start, labels.begin() + end}});
    start = end;
  }
  FieldLog log;
  for (const char* column : {"input_ids", "labels", "completion_mask", "assistant_masks", "attention_mask",
                             "seq_lengths", "position_ids"}) {
    log.read.insert(record.find(column));
  }
  add_unread_members(Field(record.values, "", log), UnreadField::Place::kRecord, result.unread);
  return result;
}

}  // namespace strain
