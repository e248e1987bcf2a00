#include "trainer/tokenizer/files/export.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "trainer/io/digest.h"
#include "trainer/io/file.h"
#include "trainer/tokenizer/files/class_overrides.h"
#include "trainer/tokenizer/files/stage_json.h"
#include "trainer/tokenizer/models/model.h"

namespace strain::text {
namespace {

using nlohmann::json;

constexpr const char* kConfig = "tokenizer_config.json";
constexpr const char* kPipeline = "tokenizer.json";
constexpr const char* kTemplate = "chat_template.jinja";
constexpr const char* kUnigramModel = "spiece.model";

std::map<int32_t, json> entries_by_id(const TokenizerDefinition& definition,
                                      std::span<const AddedToken> added) {
  std::map<int32_t, json> entries;
  const json& listed = definition.pipeline.value->at("added_tokens");
  for (size_t i = 0; i < added.size(); ++i) entries[added[i].id] = listed.at(i);
  return entries;
}

// Returns the folder's class if it gives the same ids. Otherwise returns null, which selects kGenericClass.
const TokenizerClass* exported_class(const TokenizerDefinition& definition) {
  const Settings& settings = definition.settings;
  if (definition.files.front().filename() == kUnigramModel) return settings.declared_class();
  for (const TokenizerClass* tokenizer_class : {settings.loaded_class(), settings.declared_class()}) {
    if (tokenizer_class != nullptr && class_reproduces(*tokenizer_class, settings, definition.pipeline))
      return tokenizer_class;
  }
  return nullptr;
}

void write_class_name(const TokenizerDefinition& definition, json& config) {
  // These keys would make transformers load other code or files, or alter what tokenizer.json already
  // defines.
  for (const char* key : {"auto_map", "fast_tokenizer_files", "fix_mistral_regex"}) config.erase(key);
  if (const TokenizerClass* tokenizer_class = exported_class(definition)) {
    config["tokenizer_class"] = tokenizer_class->name;
    write_class_settings(*tokenizer_class, definition.pipeline, config);
    return;
  }
  config["tokenizer_class"] = kGenericClass;
  // The generic class's default inputs differ between transformers 4 and 5, so they are written out. Only
  // BERT takes token types.
  json inputs{"input_ids", "attention_mask"};
  if (model_type_of(definition.pipeline.root()["model"]) == "WordPiece")
    inputs.insert(inputs.begin() + 1, "token_type_ids");
  config.emplace("model_input_names", inputs);
}

// Returns settings that rely on no defaults, because they may be saved beside a model of another family.
json full_settings(const TokenizerDefinition& definition, const std::map<int32_t, json>& added) {
  const Settings& settings = definition.settings;
  json config = *settings.config().value;
  write_class_name(definition, config);
  for (size_t i = 0; i < kRoleKeys.size(); ++i) {
    config[kRoleKeys[i]] = definition.roles[i].empty() ? json() : json(definition.roles[i]);
  }
  config["added_tokens_decoder"] = json::object();
  for (const auto& [id, entry] : added) config["added_tokens_decoder"][std::to_string(id)] = entry;
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    if (!config.contains(key) || !config[key].is_array()) continue;
    for (json& token : config[key]) token = std::string(content_of(settings.config().root().with(token)));
  }
  const json extra = config.value("extra_special_tokens", json());
  const char* list =
      extra.is_array() && !extra.empty() ? "extra_special_tokens" : "additional_special_tokens";
  for (const std::string& token : definition.new_special_tokens) config[list].push_back(token);
  return config;
}

std::string pipeline_text(const TokenizerDefinition& definition, const std::map<int32_t, json>& added) {
  json pipeline = *definition.pipeline.value;
  pipeline["model"].erase(kExactScores);
  pipeline["added_tokens"] = json::array();
  for (const auto& [id, entry] : added) pipeline["added_tokens"].emplace_back(entry)["id"] = id;
  return pipeline.dump() + '\n';
}

void put(std::vector<ExportedFile>& files, const char* name, std::string bytes) {
  std::erase_if(files, [&](const ExportedFile& file) { return file.name == name; });
  files.push_back({name, std::move(bytes)});
}

// Forces AutoTokenizer to load the named class. Only an "auto_map" stops it from choosing a class by the
// model's type. The file that the map points to is loaded only with trust_remote_code=True, and it imports
// the same class.
void pin_class(json& config, std::vector<ExportedFile>& files) {
  const std::string name = config["tokenizer_class"];
  const std::string module = std::filesystem::path(kTokenizerClassFile).stem();
  config["auto_map"]["AutoTokenizer"] = {nullptr, module + '.' + name};
  put(files, kTokenizerClassFile, fmt::format("from transformers import {}\n", name));
}

}  // namespace

Export::Export(const TokenizerDefinition& definition, std::span<const AddedToken> added)
    : own_model_type_(definition.settings.model_type()) {
  for (const std::string_view name : {"Qwen2Tokenizer", "Qwen3_5Tokenizer"}) {
    if (class_reproduces(*find_class(name), definition.settings, definition.pipeline))
      same_classes_.push_back(name);
  }
  const std::map<int32_t, json> entries = entries_by_id(definition, added);
  config_.value = std::make_shared<json>(full_settings(definition, entries));
  // Named templates move into the settings, so that an export has no subfolder.
  const bool lists_templates =
      definition.files.back().parent_path() != definition.files.front().parent_path();
  if (lists_templates) {
    json& list = (*config_.value)["chat_template"] = json::array();
    for (const auto& [name, text] : definition.settings.chat_templates())
      list.push_back({{"name", name}, {"template", text}});
  }
  for (const auto& file : definition.files) {
    const std::string name = file.filename();
    const bool is_in_settings =
        name == kConfig || name == "special_tokens_map.json" || name == "added_tokens.json";
    if (is_in_settings || (lists_templates && name.ends_with(".jinja"))) continue;
    constexpr const char* kRole = "a file of the tokenizer";
    files_.push_back({name, name.ends_with(".model") ? read_bytes(file, kRole) : read_text(file, kRole)});
  }
  // A spiece.model is not converted to tokenizer.json, because its scores would be read back one bit off.
  const auto source = definition.files.front().filename();
  if (source == kPipeline ? definition.is_changed : source != kUnigramModel)
    put(files_, kPipeline, pipeline_text(definition, entries));
}

std::vector<ExportedFile> Export::files(std::string_view chat_template, std::string_view model_type) const {
  std::vector<ExportedFile> all = files_;
  json config = *config_.value;
  if (!chat_template.empty()) {
    put(all, kTemplate, std::string(chat_template));
    config.erase("chat_template");
    // A processor would prefer this file to the new template.
    std::erase_if(all, [](const ExportedFile& file) { return file.name == kProcessorTemplateFile; });
  }
  // The generic class gives the same ids as every other class except T5Tokenizer, whose scores it would
  // round.
  const std::string_view forced = class_forced_by(model_type.empty() ? own_model_type_ : model_type);
  if (forced == kGenericClass ? config["tokenizer_class"] == "T5Tokenizer"
                              : !forced.empty() && std::ranges::count(same_classes_, forced) == 0)
    pin_class(config, all);
  put(all, kConfig, config.dump(2) + '\n');
  return all;
}

std::string fingerprint_of(const TokenizerDefinition& definition, std::span<const AddedToken> added) {
  Digest digest;
  digest.add_field(json(definition.roles).dump());
  digest.add_field(json(entries_by_id(definition, added)).dump());
  const json& pipeline = *definition.pipeline.value;
  for (const char* stage : {"normalizer", "pre_tokenizer", "model", "post_processor"}) {
    digest.add_field(pipeline.contains(stage) ? pipeline[stage].dump() : "null");
  }
  return digest.hex();
}

}  // namespace strain::text
