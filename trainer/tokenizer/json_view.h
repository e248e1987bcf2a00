#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace strain::text {

// A view of one value in a tokenizer's description. Asking for a type that it does not have is an Error that
// names the file and the key.
class JsonView {
 public:
  JsonView(const nlohmann::json& value, const std::filesystem::path& file, std::string_view key = "")
      : value_(&value), file_(&file), key_(key) {}

  // Null where there is no such key or item. `key` must outlive the result.
  JsonView operator[](std::string_view key) const;
  JsonView item(size_t index) const;

  // Another value, blamed on the same file. It must outlive the result.
  JsonView with(const nlohmann::json& value) const { return {value, *file_, key_}; }

  const std::filesystem::path& file() const { return *file_; }

  const nlohmann::json& raw() const { return *value_; }
  bool is_null() const;
  bool is_text() const;
  bool is_object() const;
  const std::string& text() const;
  std::string bytes() const;  // from base64, or a binary value
  bool flag(bool if_null) const;
  double number() const;
  int32_t id() const;

  // Null counts as empty.
  std::vector<JsonView> items() const;
  std::vector<std::string> keys() const;
  std::vector<JsonView> values() const;  // of a list or an object

  [[noreturn]] void refuse_damaged(std::string_view cause) const;

  // For what is valid but not implemented: refuse_unknown("the model", "BPE").
  [[noreturn]] void refuse_unsupported(std::string_view kind, std::string_view name) const;

 private:
  void expect(bool is_right, const char* type) const;

  const nlohmann::json* value_;
  const std::filesystem::path* file_;
  std::string_view key_;
};

// A JSON object and the file that it came from. It must outlive its views.
struct JsonDocument {
  std::filesystem::path path;
  std::shared_ptr<nlohmann::json> value;

  JsonView root() const { return {*value, path}; }
};

JsonDocument read_json_document(const std::filesystem::path& file);

}  // namespace strain::text
