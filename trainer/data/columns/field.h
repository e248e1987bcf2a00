#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "trainer/io/exact_json.h"

namespace strain {

// Keys are looked up one by one, so this bounds the time that a record or a message takes.
inline constexpr size_t kMaxFieldKeys = 10'000;

// What the fields of one record share.
struct FieldLog {
  std::span<const std::string> ignored;       // --ignore_columns: keys of these names count as absent
  std::unordered_set<const ExactJson*> read;  // the values that something has used
};

// A view of a value in a record, which knows its path there: messages[2].content. Null counts as absent.
// Using the value, or anything in it, enters it in the log. Asking for its presence or type does not.
class Field {
 public:
  Field(const ExactJson& value, std::string path, FieldLog& log)
      : value_(&value), path_(std::move(path)), log_(&log) {}

  explicit operator bool() const { return !value_->is_null(); }
  bool is_text() const { return value_->is_string(); }
  bool is_list() const { return value_->is_array(); }
  bool is_object() const { return value_->is_object(); }
  bool is_empty() const;  // absent, "", [] or {}: how tables and Parquet files spell a missing value
  bool was_read() const { return log_->read.contains(value_); }
  const std::string& path() const { return path_; }
  std::span<const std::string> ignored() const { return log_->ignored; }

  const ExactJson& value() const;
  Field operator[](std::string_view key) const;
  Field first_of(std::initializer_list<std::string_view> keys) const;  // that is present; else the first
  std::vector<std::pair<std::string, Field>> members() const;          // those that are present
  std::vector<Field> items() const;                                    // none if it is absent or ""
  std::string text() const;                                            // of a string, a number or a boolean
  ExactJson json() const;  // the value, or if that is a string, the JSON that it spells

  [[noreturn]] void refuse(std::string_view cause, std::string_view remedy = "Correct the record") const;

 private:
  Field child(std::string_view key, const ExactJson* value) const;
  [[noreturn]] void refuse_type(const char* wanted) const;

  const ExactJson* value_;
  std::string path_;
  FieldLog* log_;
};

}  // namespace strain
