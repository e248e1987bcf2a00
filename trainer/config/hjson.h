// Parses Hjson, the superset of JSON that DeepSpeed accepts for its configuration. It allows comments,
// optional commas, and keys and strings without quotes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace strain::config {

struct Value {
  enum class Kind { kNull, kScalar, kList, kObject };

  Kind kind = Kind::kNull;
  std::string key;   // its name in the enclosing object
  std::string text;  // a scalar's text, which has no type yet, so that 8 and "8" are the same
  std::vector<Value> children;
  int line = 0;

  const Value* child(std::string_view name) const;
};

// Returns the object that `text` holds. Throws an Error that names `file` and the line for bad syntax or a
// duplicate key.
Value parse_hjson(std::string_view text, std::string_view file);

}  // namespace strain::config
