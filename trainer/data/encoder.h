#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/files/record_reader.h"
#include "trainer/data/recipe.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

struct Record;

// Says what was done to a record. The user sees it with a count between the two parts, as in "cut 3 of 80
// texts to 512 tokens".
struct RecordNote {
  std::string verb;
  std::string rest;

  bool operator<(const RecordNote& other) const {
    return verb != other.verb ? verb < other.verb : rest < other.rest;
  }
};

inline constexpr const char* kLeftOut = "left out";

struct Encoded {
  std::vector<Example> examples;  // the task's Labeler may add their labels later
  std::vector<RecordNote> record_notes;
  std::vector<std::string> unread;  // the columns and keys that nothing has read
};

// How the examples of several records are combined.
enum class Grouping {
  kNone,
  kJoin,  // their tokens are joined, and cut into blocks of the sequence length
  kPack,  // whole examples are packed into sequences, in which they do not attend to each other
};

// Turns records into tokens, for one task.
class Encoder {
 public:
  virtual ~Encoder() = default;

  virtual ReadingHints hints() const = 0;
  virtual Grouping grouping() const { return Grouping::kNone; }

  // Returns a string for the cache key. It must change with everything that affects the examples, except the
  // tokenizer.
  virtual std::string settings() const = 0;

  // This is called with the first record, before any is encoded. Returns a note if it has picked columns by
  // itself.
  virtual std::optional<std::string> pick_columns(const Record& /*first*/) { return std::nullopt; }

  // It must be thread-safe. The caller adds the file and the line to any Error.
  virtual Encoded encode(const Record& record) const = 0;
};

}  // namespace strain
