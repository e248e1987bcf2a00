#include "trainer/tokenizer/files/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "trainer/io/file.h"
#include "trainer/io/folder.h"
#include "trainer/io/input_file.h"
#include "trainer/io/json_file.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::text {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

JsonDocument empty_document(const fs::path& file) { return {file, std::make_shared<json>(json::object())}; }

JsonDocument read_if_present(const fs::path& file, std::string_view role = "the tokenizer's settings file") {
  return is_present(file) ? JsonDocument{file, std::make_shared<json>(read_json_object(file, role))}
                          : empty_document(file);
}

const TokenizerClass* find_class_listing(std::string_view TokenizerClass::*list, const std::string& word) {
  const auto* const found = std::ranges::find_if(kTokenizerClasses, [&](const TokenizerClass& each) {
    return (each.*list).find(' ' + word + ' ') != std::string::npos;
  });
  return found == kTokenizerClasses.end() ? nullptr : found;
}

const TokenizerClass* class_of_file(const std::string& file, const TokenizerClass* named) {
  if (named != nullptr && named->vocabulary_file == file) return named;
  const auto* const found = std::ranges::find(kTokenizerClasses, file, &TokenizerClass::vocabulary_file);
  return found == kTokenizerClasses.end() ? nullptr : found;
}

}  // namespace

const std::string& content_of(const JsonView& token) {
  return (token.is_text() ? token : token["content"]).text();
}

const TokenizerClass* find_class(std::string_view class_name) {
  return find_class_listing(&TokenizerClass::classes,
                            std::string(class_name.substr(0, class_name.find("Tokenizer"))));
}

std::string_view class_forced_by(std::string_view model_type) {
  constexpr auto kGenericTypes =
      std::to_array<std::string_view>({"granite", "ministral", "ministral3", "mistral", "mistral3", "mixtral",
                                       "modernbert", "olmo2", "olmo3", "phi3"});
  if (model_type == "qwen2") return "Qwen2Tokenizer";
  if (model_type == "qwen3_5" || model_type.starts_with("qwen3_5_moe")) return "Qwen3_5Tokenizer";
  return std::ranges::count(kGenericTypes, model_type) > 0 ? kGenericClass : "";
}

Settings::Settings(const fs::path& vocabulary_file) {
  const fs::path folder = vocabulary_file.parent_path();
  config_ = read_if_present(folder / "tokenizer_config.json");
  listed_ = empty_document(folder / "added_tokens.json");
  if (!config_.value->contains("added_tokens_decoder")) {
    config_.value->update(*read_if_present(folder / "special_tokens_map.json").value);
    listed_ = read_if_present(listed_.path);
  }
  if ((*this)["split_special_tokens"].flag(false)) {
    config_.root().refuse_unsupported("the setting", "split_special_tokens");
  }
  if (const JsonView name = (*this)["tokenizer_class"]; !name.is_null()) class_name_ = name.text();
  const JsonDocument model = read_if_present(folder / "config.json", "the model's configuration");
  if (const JsonView name = model.root()["tokenizer_class"]; class_name_.empty() && name.is_text())
    class_name_ = name.text();
  if (const JsonView type = model.root()["model_type"]; type.is_text()) model_type_ = type.text();
  if (class_name_.empty()) {
    loaded_class_ = find_class_listing(&TokenizerClass::model_types, model_type_);
    declared_class_ = class_of_file(vocabulary_file.filename(), loaded_class_);
  } else {
    declared_class_ = find_class(class_name_);
    const std::string_view forced = (*this)["auto_map"].is_null() ? class_forced_by(model_type_) : "";
    loaded_class_ = forced.empty() ? declared_class_ : find_class(forced);
  }
}

std::string Settings::role(std::string_view key, const TokenizerClass* tokenizer_class) const {
  if (config_.value->contains(key)) return (*this)[key].is_null() ? "" : content_of((*this)[key]);
  if (tokenizer_class == nullptr) return "";
  return std::string(tokenizer_class->roles.at(std::ranges::find(kRoleKeys, key) - kRoleKeys.begin()));
}

std::optional<int64_t> Settings::model_max_length() const {
  const JsonView limit =
      (*this)[config_.value->contains("model_max_length") ? "model_max_length" : "max_len"];
  // transformers writes 1e30 when there is no limit.
  if (limit.is_null() || limit.number() < 1 || limit.number() > INT32_MAX) return std::nullopt;
  return static_cast<int64_t>(limit.number());
}

std::vector<fs::path> named_template_files(const fs::path& folder) {
  std::vector<fs::path> files;
  const fs::path subfolder = folder / kNamedTemplatesFolder;
  if (!is_present(subfolder)) return files;
  for (const fs::path name : names_in(subfolder)) {
    if (name.extension() == ".jinja") files.push_back(subfolder / name);
  }
  return files;
}

std::map<std::string, std::string> Settings::chat_templates() const {
  constexpr const char* kRole = "the chat template";
  const fs::path folder = config_.path.parent_path();
  std::map<std::string, std::string> templates;
  if (const fs::path file = folder / "chat_template.jinja"; is_present(file))
    templates["default"] = read_text(file, kRole);
  for (const fs::path& file : named_template_files(folder)) templates[file.stem()] = read_text(file, kRole);
  // As in transformers, any template file overrides all the templates in the settings.
  if (!templates.empty()) return templates;
  const JsonDocument& source =
      (*this)["chat_template"].is_null() ? read_if_present(folder / kProcessorTemplateFile, kRole) : config_;
  const JsonView given = source.root()["chat_template"];
  if (given.is_text()) return {{"default", given.text()}};
  if (given.is_object()) {
    for (const std::string& name : given.keys()) templates[name] = given[name].text();
  } else {
    for (const JsonView& named : given.items()) templates[named["name"].text()] = named["template"].text();
  }
  return templates;
}

}  // namespace strain::text
