#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "trainer/io/exact_json.h"

namespace strain {

// Keys are looked up by linear search, so this limit bounds the time that a record or a message takes.
inline constexpr size_t kMaxFieldKeys = 10'000;

// The state that all fields of one record share.
struct FieldLog {
  std::span<const std::string> ignored;       // --ignore_columns: these keys count as absent
  std::unordered_set<const ExactJson*> read;  // the values that have been used
};

// A view of a value in a record that knows its own path, such as messages[2].content. Null counts as absent.
// Using the value, or anything inside it, marks it as read in the log. Asking for its presence or its type
// does not.
class Field {
 public:
  Field(const ExactJson& value, std::string path, FieldLog& log)
      : value_(&value), path_(std::move(path)), log_(&log) {}

  explicit operator bool() const { return !value_->is_null(); }
  bool is_text() const { return value_->is_string(); }
  bool is_list() const { return value_->is_array(); }
  bool is_object() const { return value_->is_object(); }
  // Returns true for an absent value, "", [] and {}, which is how CSV and Parquet files write a missing
  // value.
  bool is_empty() const;
  bool was_read() const { return log_->read.contains(value_); }
  const std::string& path() const { return path_; }
  std::span<const std::string> ignored() const { return log_->ignored; }

  const ExactJson& value() const;
  Field operator[](std::string_view key) const;
  // Returns the first of these members that is present, or an absent field with the first key's path.
  Field first_of(std::initializer_list<std::string_view> keys) const;
  std::vector<std::pair<std::string, Field>> members() const;  // only those that are present
  std::vector<Field> items() const;                            // empty if the value is absent or ""
  std::string text() const;                                    // accepts a string, a number or a boolean
  ExactJson json() const;  // the value itself, but a string is parsed as JSON

  [[noreturn]] void refuse(std::string_view cause, std::string_view remedy = "Correct the record") const;

 private:
  Field child(std::string_view key, const ExactJson* value) const;
  [[noreturn]] void refuse_type(const char* wanted) const;

  const ExactJson* value_;
  std::string path_;
  FieldLog* log_;
};

}  // namespace strain
