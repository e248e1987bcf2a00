// Python's pickle format, read as data. Nothing is imported or called: a call stays a record of its name and
// its arguments, for the caller to recognise or pass over.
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

// Values may be shared and may hold themselves, so never walk them to an unbounded depth.
struct Pickled {
  enum class Kind {
    kNone,
    kInteger,     // also a bool
    kText,        // str or bytes
    kSequence,    // tuple, list or set
    kDict,        // also an OrderedDict; `items` has keys and values in turn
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

  // An item, and a dictionary's value. None where there is no such thing.
  const Pickled& at(size_t index) const;
  const Pickled& at(std::string_view key) const;

  // For a message: `a list`, `a "torch.nn.Linear"`.
  std::string describe() const;
};

// Owns the values of one pickle.
class Pickle {
 public:
  // Leaves `bytes` just after the pickle.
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
