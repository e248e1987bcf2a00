#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace strain::text {

// A typed view of one value in a tokenizer's JSON files. Reading the value as the wrong type throws an Error
// that names the file and the key.
class JsonView {
 public:
  JsonView(const nlohmann::json& value, const std::filesystem::path& file, std::string_view key = "")
      : value_(&value), file_(&file), key_(key) {}

  // These return a view of null if the key or the item does not exist. `key` must outlive the result.
  JsonView operator[](std::string_view key) const;
  JsonView item(size_t index) const;

  // Returns a view of `value` whose errors name the same file and key. `value` must outlive the result.
  JsonView with(const nlohmann::json& value) const { return {value, *file_, key_}; }

  const std::filesystem::path& file() const { return *file_; }

  const nlohmann::json& raw() const { return *value_; }
  bool is_null() const;
  bool is_text() const;
  bool is_object() const;
  const std::string& text() const;
  std::string bytes() const;  // decodes a base64 string, or returns a binary value
  bool flag(bool if_null) const;
  double number() const;
  int32_t id() const;

  // These treat null as an empty list or object.
  std::vector<JsonView> items() const;
  std::vector<std::string> keys() const;
  std::vector<JsonView> values() const;  // accepts a list or an object

  // Throws an Error which says that the file is not a valid tokenizer.
  [[noreturn]] void refuse_damaged(std::string_view cause) const;

  // Throws an Error for a valid feature that strain lacks, as in refuse_unsupported("the decoder", "CTC").
  [[noreturn]] void refuse_unsupported(std::string_view kind, std::string_view name) const;

 private:
  void expect(bool is_right, const char* type) const;

  const nlohmann::json* value_;
  const std::filesystem::path* file_;
  std::string_view key_;
};

// Owns a JSON object and the path that it was read from. It must outlive its views.
struct JsonDocument {
  std::filesystem::path path;
  std::shared_ptr<nlohmann::json> value;

  JsonView root() const { return {*value, path}; }
};

JsonDocument read_json_document(const std::filesystem::path& file);

}  // namespace strain::text
