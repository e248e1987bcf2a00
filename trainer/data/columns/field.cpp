#include "trainer/data/columns/field.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/jinja/python_json.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/unicode.h"

namespace strain {

bool Field::is_empty() const {
  return value_->empty() || (is_text() && value_->get_ref<const std::string&>().empty());
}

const ExactJson& Field::value() const {
  log_->read.insert(value_);
  return *value_;
}

Field Field::operator[](std::string_view key) const {
  if (!is_object()) refuse_type("an object");
  const auto found = value().find(key);
  return child(key, found == value_->end() ? nullptr : &*found);
}

Field Field::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (Field field = (*this)[key]) return field;
  }
  return (*this)[*keys.begin()];
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!is_object()) refuse_type("an object");
  if (value_->size() > kMaxFieldKeys) refuse(fmt::format("has more than {} keys", kMaxFieldKeys));
  std::vector<std::pair<std::string, Field>> all;
  for (const auto& [key, member] : value().items()) {
    if (Field field = child(key, &member)) all.emplace_back(key, std::move(field));
  }
  return all;
}

std::vector<Field> Field::items() const {
  std::vector<Field> all;
  if (!*this || (is_text() && is_empty())) return all;
  if (!is_list()) refuse_type("a list");
  for (const ExactJson& item : value())
    all.emplace_back(item, fmt::format("{}[{}]", path_, all.size()), *log_);
  return all;
}

std::string Field::text() const {
  if (is_text()) return value().get<std::string>();
  if (!*this || value_->is_structured()) refuse_type("a text");
  return long_integer_digits(value()).value_or(value_->dump());
}

ExactJson Field::json() const {
  if (!is_text()) return value();
  std::optional<ExactJson> parsed = parse_exact_json(text());
  if (!parsed) refuse("is not JSON, repeats a key or nests too deeply: " + in_quotes(text()));
  return std::move(*parsed);
}

void Field::refuse(std::string_view cause, std::string_view remedy) const {
  throw Error("{} {}. {}.", path_.empty() ? "the record" : in_quotes(path_), cause, remedy);
}

Field Field::child(std::string_view key, const ExactJson* value) const {
  static const ExactJson absent;
  const bool is_absent = value == nullptr || (!log_->ignored.empty() && is_among(key, log_->ignored));
  return {is_absent ? absent : *value, (path_.empty() ? "" : path_ + '.').append(key), *log_};
}

void Field::refuse_type(const char* wanted) const {
  if (!*this) refuse("is missing or null");
  refuse(fmt::format("should be {}, but is {}", wanted, in_quotes(jinja::to_python_json(*value_))));
}

}  // namespace strain
