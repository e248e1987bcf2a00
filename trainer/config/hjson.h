// Hjson, the superset of JSON in which DeepSpeed reads its configuration: comments, optional commas, and keys
// and strings without quotes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace strain::config {

struct Value {
  enum class Kind { kNull, kScalar, kList, kObject };

  Kind kind = Kind::kNull;
  std::string key;   // its name in the enclosing object
  std::string text;  // of a scalar; the reader decides what type it is, so that 8 and "8" are alike
  std::vector<Value> children;
  int line = 0;

  const Value* child(std::string_view name) const;
};

// The object that `text` holds. Errors name `file` and the line; a repeated key is one.
Value parse_hjson(std::string_view text, std::string_view file);

}  // namespace strain::config
