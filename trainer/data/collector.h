#pragma once

#include <map>
#include <optional>
#include <vector>

#include "trainer/data/cache/token_writer.h"
#include "trainer/data/encoder.h"
#include "trainer/data/files/record_stream.h"
#include "trainer/data/grouping.h"
#include "trainer/data/labeler.h"

namespace strain {

// Receives the encoded records in order. It joins or packs them, writes the examples, and counts what the
// user should be told, such as truncated or dropped records.
class Collector {
 public:
  Collector(const Recipe& recipe, const Tokenizer& tokenizer, Grouping grouping,
            std::optional<int64_t> max_examples, TokenWriter& writer);

  // Returns false once there are enough examples.
  bool add(const SourcedRecord& from, Encoded encoded);

  // Call it after the last record. Returns the notes for the user.
  std::vector<DataNote> finish();

 private:
  struct Tally {
    int64_t count = 0;
    std::string first_place;
    int64_t first_file = 0;
  };

  bool is_full() const { return writer_.size() >= max_examples_; }
  void count_notes(const SourcedRecord& from, const Encoded& encoded);
  void write(const std::vector<Example>& examples, const DataNote& place = {});
  void write_packs();

  const Recipe& recipe_;
  std::unique_ptr<Labeler> labeler_;
  bool packs_;
  int32_t unknown_id_;
  int64_t max_examples_;
  TokenWriter& writer_;
  std::optional<Joiner> joiner_;
  std::vector<Example> unpacked_;
  std::map<RecordNote, Tally> tallies_;
  std::vector<std::string> unread_;  // unread columns, in the order in which they were found
  int64_t items_ = 0;                // the records; one with several examples counts once for each
  int64_t examples_ = 0;
  int64_t tokens_ = 0;
  int64_t unknown_tokens_ = 0;
  int64_t unlabelled_ = 0;
};

}  // namespace strain
