#include "trainer/tokenizer/json_view.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/json_file.h"
#include "trainer/io/unicode.h"

namespace strain::text {
namespace {

using nlohmann::json;

constexpr uint64_t kMaxId = 1 << 24;

const json& null() {
  static const json value;
  return value;
}

}  // namespace

JsonView JsonView::operator[](std::string_view key) const {
  expect(is_null() || value_->is_object(), "an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? null() : *found, *file_, key};
}

JsonView JsonView::item(size_t index) const {
  expect(value_->is_array(), "a list");
  return {index < value_->size() ? (*value_)[index] : null(), *file_, key_};
}

bool JsonView::is_null() const { return value_->is_null(); }

bool JsonView::is_object() const { return value_->is_object(); }

bool JsonView::is_text() const { return value_->is_string(); }

const std::string& JsonView::text() const {
  expect(is_text(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string JsonView::bytes() const {
  if (value_->is_binary()) return {value_->get_binary().begin(), value_->get_binary().end()};
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string_view digits = text();
  std::string decoded;
  size_t pending = 0;
  int pending_bits = 0;
  for (const char digit : digits.substr(0, digits.find('='))) {
    const size_t value = kDigits.find(digit);
    expect(value != std::string_view::npos, "base64");
    pending = pending << 6 | value;
    pending_bits += 6;
    if (pending_bits >= 8) {
      pending_bits -= 8;
      decoded += static_cast<char>(pending >> pending_bits);
    }
  }
  return decoded;
}

bool JsonView::flag(bool if_null) const {
  if (is_null()) return if_null;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double JsonView::number() const {
  expect(value_->is_number(), "a number");
  return value_->get<double>();
}

int32_t JsonView::id() const {
  expect(value_->is_number_integer() && value_->get<uint64_t>() < kMaxId, "a whole number below 2^24");
  return value_->get<int32_t>();
}

std::vector<JsonView> JsonView::items() const {
  expect(is_null() || value_->is_array(), "a list");
  return values();
}

std::vector<JsonView> JsonView::values() const {
  expect(is_null() || value_->is_structured(), "a list");
  std::vector<JsonView> all;
  all.reserve(value_->size());
  for (const json& value : *value_) all.emplace_back(value, *file_, key_);
  return all;
}

std::vector<std::string> JsonView::keys() const {
  expect(is_null() || value_->is_object(), "an object");
  std::vector<std::string> all;
  for (auto each = value_->begin(); each != value_->end(); ++each) all.push_back(each.key());
  return all;
}

void JsonView::expect(bool is_right, const char* type) const {
  if (is_right) return;
  refuse_damaged(fmt::format("expected {} in {}, found {}", type, in_quotes(key_),
                             is_null() ? "nothing" : in_quotes(value_->dump())));
}

void JsonView::refuse_damaged(std::string_view cause) const {
  throw Error("{}: not a valid tokenizer: {}. Download or save it again.", file_->string(), cause);
}

void JsonView::refuse_unsupported(std::string_view kind, std::string_view name) const {
  throw Error(
      "{}: strain does not support {} {}. Set --tokenizer_name to a supported tokenizer with the same "
      "vocabulary.",
      file_->string(), kind, in_quotes(name));
}

JsonDocument read_json_document(const std::filesystem::path& file) {
  return {file, std::make_shared<json>(read_json_object(file, "the tokenizer"))};
}

}  // namespace strain::text
