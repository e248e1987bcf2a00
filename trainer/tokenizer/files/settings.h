#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/files/tokenizer_class.h"
#include "trainer/tokenizer/json_view.h"

namespace strain::text {

// What the files beside a vocabulary say, read as transformers reads them.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& vocabulary_file);

  // tokenizer_config.json, with what older folders keep in special_tokens_map.json.
  JsonView operator[](std::string_view key) const { return config_.root()[key]; }
  const JsonDocument& config() const { return config_; }

  // The older folders' added_tokens.json. Empty where "added_tokens_decoder" takes its place.
  JsonView listed_tokens() const { return listed_.root(); }

  // Empty where neither the settings nor the model's config.json name one.
  const std::string& class_name() const { return class_name_; }

  // Null for a class that kFamilies lacks, and for a tokenizer.json that nothing gives a class.
  const TokenizerClass* declared_class() const { return declared_class_; }

  // The class that AutoTokenizer loads, which the model's type can overrule. Null for one that kFamilies
  // lacks.
  const TokenizerClass* loaded_class() const { return loaded_class_; }

  // From the config.json beside the tokenizer, or empty.
  const std::string& model_type() const { return model_type_; }

  // The token with one of kRoleKeys, or nothing. Where the settings are silent, it is the class's default.
  std::string role(std::string_view key) const { return role(key, declared_class_); }
  std::string role(std::string_view key, const TokenizerClass* tokenizer_class) const;

  std::optional<int64_t> model_max_length() const;

  // By name. A folder's only template is named "default".
  std::map<std::string, std::string> chat_templates() const;

 private:
  JsonDocument config_;
  JsonDocument listed_;
  std::string class_name_;
  std::string model_type_;
  const TokenizerClass* declared_class_ = nullptr;
  const TokenizerClass* loaded_class_ = nullptr;
};

// Null for a class that kFamilies lacks.
const TokenizerClass* find_class(std::string_view class_name);

// Beside a model of some types, AutoTokenizer loads this class whatever the settings name, unless they have
// an "auto_map". Empty for any other type.
std::string_view class_forced_by(std::string_view model_type);

// The files in the folder's kNamedTemplatesFolder, sorted.
std::vector<std::filesystem::path> named_template_files(const std::filesystem::path& folder);

// Settings give a token as a string, or as an object with its "content".
const std::string& content_of(const JsonView& token);

}  // namespace strain::text
