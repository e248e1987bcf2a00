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

// What was done to a record. The user is told with a count between the two: "cut 3 of 80 texts to 512
// tokens".
struct Remark {
  std::string verb;
  std::string rest;

  bool operator<(const Remark& other) const {
    return verb != other.verb ? verb < other.verb : rest < other.rest;
  }
};

inline constexpr const char* kLeftOut = "left out";

struct Encoded {
  std::vector<Example> examples;  // their labels may be left to the task's Labeler
  std::vector<Remark> remarks;
  std::vector<std::string> unread;  // columns and keys that nothing read, which one note lists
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

  // Changes with whatever affects the examples, the tokenizer aside.
  virtual std::string settings() const = 0;

  // Shown the first record before any is encoded. Returns a note on any columns that it has picked.
  virtual std::optional<std::string> pick_columns(const Record& /*first*/) { return std::nullopt; }

  // Thread-safe. An Error lacks the file and the line.
  virtual Encoded encode(const Record& record) const = 0;
};

}  // namespace strain
