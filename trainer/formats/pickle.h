// Reads Python's pickle format as plain data. It imports and calls nothing: a call is only recorded, with its
// name and arguments, and the caller may recognize it or ignore it.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/formats/byte_reader.h"

namespace strain {

// A tensor takes about 35 instructions.
constexpr int64_t kMaxPickleInstructions = 5'000'000;
constexpr int64_t kMaxPickleNesting = 1000;

// One value of a pickle. Values may be shared and may contain themselves, so never walk them to an unbounded
// depth.
struct Pickled {
  enum class Kind {
    kNone,
    kInteger,     // also a bool
    kText,        // str or bytes
    kSequence,    // tuple, list or set
    kDict,        // also an OrderedDict; `items` alternates keys and values
    kGlobal,      // `text` is "module.name"
    kCall,        // `text` is the global that is called, and `items` its arguments
    kPersistent,  // a reference to data outside the pickle; `items` has its fields
    kOther,       // a float, or an integer of more than 64 bits
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string text;
  std::vector<const Pickled*> items;

  bool is_none() const { return kind == Kind::kNone; }
  bool is_call(std::string_view global) const { return kind == Kind::kCall && text == global; }

  // These return a sequence's item and a dictionary's value, or None if there is no such item or key.
  const Pickled& at(size_t index) const;
  const Pickled& at(std::string_view key) const;

  // Describes the value for a message, as in `a list` or `a "torch.nn.Linear"`.
  std::string describe() const;
};

// Owns the values of one pickle.
class Pickle {
 public:
  // Reads one pickle, and leaves `bytes` just after it.
  explicit Pickle(ByteReader& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }
  const std::deque<Pickled>& values() const { return values_; }

 private:
  std::deque<Pickled> values_;
  const Pickled* root_;
};

}  // namespace strain
