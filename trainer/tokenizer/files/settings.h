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

// The settings from the files beside a vocabulary, interpreted as transformers interprets them.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& vocabulary_file);

  // These read tokenizer_config.json, merged with the special_tokens_map.json of older folders.
  JsonView operator[](std::string_view key) const { return config_.root()[key]; }
  const JsonDocument& config() const { return config_; }

  // Returns an older folder's added_tokens.json. It is empty if the settings have "added_tokens_decoder",
  // which replaces that file.
  JsonView listed_tokens() const { return listed_.root(); }

  // Returns an empty string if neither the settings nor the model's config.json name a tokenizer class.
  const std::string& class_name() const { return class_name_; }

  // Returns the class that the folder names, or else the one that its vocabulary file implies. It is null if
  // the class is not in kTokenizerClasses, and for a tokenizer.json with no named class.
  const TokenizerClass* declared_class() const { return declared_class_; }

  // Returns the class that AutoTokenizer would load, which the model's type can override. It is null if that
  // class is not in kTokenizerClasses.
  const TokenizerClass* loaded_class() const { return loaded_class_; }

  // Returns the "model_type" of the config.json beside the tokenizer, or an empty string.
  const std::string& model_type() const { return model_type_; }

  // Returns the token for one of kRoleKeys, or an empty string if the role has none. If the settings lack the
  // key, the class's default is used.
  std::string role(std::string_view key) const { return role(key, declared_class_); }
  std::string role(std::string_view key, const TokenizerClass* tokenizer_class) const;

  std::optional<int64_t> model_max_length() const;

  // Returns the chat templates by name. If the folder has only one, its name is "default".
  std::map<std::string, std::string> chat_templates() const;

 private:
  JsonDocument config_;
  JsonDocument listed_;
  std::string class_name_;
  std::string model_type_;
  const TokenizerClass* declared_class_ = nullptr;
  const TokenizerClass* loaded_class_ = nullptr;
};

// Returns null if the class is not in kTokenizerClasses.
const TokenizerClass* find_class(std::string_view class_name);

// For some model types, AutoTokenizer ignores the class named in the settings, unless they have an
// "auto_map". Returns the class that it loads instead, or an empty string for all other types.
std::string_view class_forced_by(std::string_view model_type);

// Returns the sorted paths of the .jinja files in the folder's kNamedTemplatesFolder.
std::vector<std::filesystem::path> named_template_files(const std::filesystem::path& folder);

// Returns a token's text. The settings give a token either as a string or as an object with a "content".
const std::string& content_of(const JsonView& token);

}  // namespace strain::text
