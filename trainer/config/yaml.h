// Reads YAML into a plain tree that remembers its line numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace strain::config {

struct YamlNode {
  enum class Kind { kNull, kScalar, kList, kMapping };

  Kind kind = Kind::kNull;
  std::string key;                 // set if the node is a value of a mapping
  std::string text;                // a scalar's text; the reader decides what type it has
  std::vector<YamlNode> children;  // in the file's order
  int line = 1;                    // the line of the key, if there is one

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_mapping() const { return kind == Kind::kMapping; }

  // Returns the value of a mapping's key, or null if the key is absent or has no value.
  const YamlNode* find(std::string_view name) const;

  // Returns the node as one line of JSON, in which every scalar but a number or a boolean is a string.
  std::string json() const;
};

// Reads one document, with its aliases and merge keys written out. As in PyYAML, the last of two equal keys
// counts; `notes` says so. Errors start with `name` and the line.
YamlNode parse_yaml(std::string text, const std::string& name, std::vector<std::string>& notes);

}  // namespace strain::config
