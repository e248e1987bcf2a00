#include "trainer/tokenizer/files/definition.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "runtime/error.h"
#include "trainer/io/input_file.h"
#include "trainer/io/unicode.h"
#include "trainer/tokenizer/files/class_overrides.h"
#include "trainer/tokenizer/files/vocabulary_files.h"

namespace strain::text {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::vector<fs::path> find_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const char* name : kTokenizerFiles) {
    if (is_present(folder / name) && name != std::string_view(kTokenizerClassFile))
      files.push_back(folder / name);
    if (files.empty() && std::string_view(name) == kVocabularyFiles.back()) {
      throw Error(
          "{}: no tokenizer here: the folder has none of {}. Set --tokenizer_name to a folder or Hub name "
          "that has this model's tokenizer.",
          folder.string(), fmt::join(kVocabularyFiles, ", "));
    }
  }
  for (fs::path& file : named_template_files(folder)) files.push_back(std::move(file));
  return files;
}

JsonDocument read_pipeline(const fs::path& file, const Settings& settings) {
  if (file.filename() == "tokenizer.json") return read_json_document(file);
  return convert_vocabulary(file, settings);
}

// Builds the "added_tokens" list of tokenizer.json, with every key written out.
class TokenList {
 public:
  bool has(const std::string& content) const { return indexes_.contains(content); }
  bool has_special(const std::string& content) const {
    return has(content) && entries[indexes_.at(content)]["special"] == true;
  }

  // A later entry for the same token replaces the earlier one, at the same position in the list.
  void set(const JsonView& token, bool is_special) {
    static const json nothing;
    const JsonView flags = token.is_text() ? token.with(nothing) : token;
    const std::string& content = content_of(token);
    if (content.empty()) return;
    is_special |= flags["special"].flag(false);
    json& entry = entries[indexes_.try_emplace(content, indexes_.size()).first->second];
    entry = {
        {"content", content}, {"special", is_special}, {"normalized", flags["normalized"].flag(!is_special)}};
    for (const char* key : {"single_word", "lstrip", "rstrip"}) entry[key] = flags[key].flag(false);
  }

  json entries = json::array();

 private:
  std::map<std::string, size_t> indexes_;
};

// Returns the special tokens that the settings give a custom name, such as "image_token".
std::vector<std::pair<std::string, JsonView>> custom_named_tokens(const Settings& settings) {
  std::vector<std::pair<std::string, JsonView>> tokens;
  for (const auto& [key, value] : settings.config().value->items()) {
    const bool is_role = std::ranges::find(kRoleKeys, key) != kRoleKeys.end();
    const bool is_token = value.is_string() || value.contains("content");
    if (key.ends_with("_token") && is_token && !is_role) tokens.emplace_back(key, settings[key]);
  }
  for (const char* group : {"model_specific_special_tokens", "extra_special_tokens"}) {
    if (!settings[group].is_object()) continue;
    for (const auto& [key, value] : settings.config().value->at(group).items())
      tokens.emplace_back(key, settings[group].with(value));
  }
  return tokens;
}

// Returns all the special tokens that have no standard role.
std::vector<JsonView> extra_special_tokens(const Settings& settings) {
  std::vector<JsonView> tokens;
  for (const auto& [key, token] : custom_named_tokens(settings)) tokens.push_back(token);
  for (const JsonView& token : settings["additional_special_tokens"].items()) tokens.push_back(token);
  for (const JsonView& token : settings["extra_special_tokens"].values()) tokens.push_back(token);
  return tokens;
}

// Infers the roles for a tokenizer.json that has no named class. It picks the class whose default tokens are
// all special tokens here, preferring the one with the most distinct tokens.
void guess_roles(const TokenList& list, TokenizerDefinition& definition) {
  const TokenizerClass* best = nullptr;
  for (const TokenizerClass& tokenizer_class : kTokenizerClasses) {
    const auto fits = [&](std::string_view token) {
      return token.empty() || list.has_special(std::string(token));
    };
    if (!std::ranges::all_of(tokenizer_class.roles, fits)) continue;
    const auto distinct = [](const TokenizerClass& each) {
      return std::set(each.roles.begin(), each.roles.end()).size();
    };
    if (best == nullptr || distinct(tokenizer_class) > distinct(*best)) best = &tokenizer_class;
  }
  for (size_t i = 0; best != nullptr && i < kRoleKeys.size(); ++i) {
    if (!definition.settings.config().value->contains(kRoleKeys[i])) definition.roles[i] = best->roles[i];
  }
}

// Adds the folder's tokens in the same order as transformers: first those that have an id in the settings,
// and then the special tokens that are only named there.
void add_folder_tokens(TokenList& list, TokenizerDefinition& definition) {
  const Settings& settings = definition.settings;
  const JsonView root = definition.pipeline.root();
  for (const JsonView& token : root["added_tokens"].items()) list.set(token, false);

  for (size_t i = 0; i < kRoleKeys.size(); ++i) definition.roles[i] = settings.role(kRoleKeys[i]);
  if (settings.declared_class() == nullptr && settings.class_name().empty()) guess_roles(list, definition);
  const std::vector<JsonView> extra = extra_special_tokens(settings);
  std::set<std::string> special(definition.roles.begin(), definition.roles.end());
  for (const JsonView& token : extra) special.insert(content_of(token));

  std::multimap<int64_t, std::string> listed;
  for (const std::string& content : settings.listed_tokens().keys()) {
    if (!list.has(content)) listed.emplace(settings.listed_tokens()[content].id(), content);
  }
  for (const auto& [id, content] : listed) list.set(root.with(content), special.contains(content));

  const JsonView decoder = settings["added_tokens_decoder"];
  std::vector<std::string> ids = decoder.keys();
  std::ranges::stable_sort(ids, {}, [](const std::string& id) { return id.size(); });
  for (const std::string& id : ids) {
    list.set(decoder[id], std::ranges::count(definition.roles, content_of(decoder[id])) > 0);
  }

  for (size_t i = 0; i < kRoleKeys.size(); ++i) {
    if (list.has(definition.roles[i])) continue;
    const json content = definition.roles[i];
    list.set(settings[kRoleKeys[i]].is_null() ? root.with(content) : settings[kRoleKeys[i]], true);
  }
  for (const JsonView& token : extra) {
    if (!list.has(content_of(token))) list.set(token, true);
  }
}

void add_new_tokens(const NewTokens& wanted, TokenList& list, TokenizerDefinition& definition) {
  const auto add = [&](const std::string& content, bool is_special) {
    if (content.empty() || valid_utf8_bytes(content) < content.size()) {
      throw Error("cannot add the token {}: it is empty or not UTF-8. Correct it.", in_quotes(content));
    }
    if (is_special ? list.has_special(content) : list.has(content)) return false;
    list.set(definition.pipeline.root().with(content), is_special);
    return definition.is_changed = true;
  };
  const auto role = [&](std::string_view key) -> std::string& {
    return definition.roles.at(std::ranges::find(kRoleKeys, key) - kRoleKeys.begin());
  };
  const auto assign = [&](std::string_view key, const std::string& content) {
    add(content, true);
    definition.is_changed |= std::exchange(role(key), content) != content;
  };
  if (!wanted.pad_token.empty()) assign("pad_token", wanted.pad_token);
  for (const auto& [key, content] : {std::pair{"pad_token", "<pad>"},
                                     {"eos_token", "</s>"},
                                     {"bos_token", "<s>"},
                                     {"unk_token", "<unk>"}}) {
    if (wanted.fills_missing_roles && role(key).empty()) assign(key, content);
  }
  for (const std::string& content : wanted.special_tokens) {
    if (add(content, true)) definition.new_special_tokens.push_back(content);
  }
  for (const std::string& content : wanted.tokens) add(content, false);
  if (!wanted.eos_token.empty()) assign("eos_token", wanted.eos_token);
}

}  // namespace

TokenizerDefinition::TokenizerDefinition(const fs::path& folder, const NewTokens& new_tokens)
    : files(find_files(folder)), settings(files.front()), pipeline(read_pipeline(files.front(), settings)) {
  if (files.front().filename() == "tokenizer.json") {
    if (const TokenizerClass* tokenizer_class = settings.loaded_class())
      is_changed = apply_class_overrides(*tokenizer_class, settings, pipeline);
    is_changed |= fix_mistral_regex(settings, pipeline);
  }
  TokenList list;
  add_folder_tokens(list, *this);
  folder_token_count = list.entries.size();
  add_new_tokens(new_tokens, list, *this);
  (*pipeline.value)["added_tokens"] = std::move(list.entries);
}

std::map<std::string, std::string> TokenizerDefinition::named_tokens() const {
  std::map<std::string, std::string> tokens;
  for (const auto& [key, token] : custom_named_tokens(settings)) tokens[key] = content_of(token);
  for (size_t i = 0; i < kRoleKeys.size(); ++i) {
    if (!roles[i].empty()) tokens[std::string(kRoleKeys[i])] = roles[i];
  }
  return tokens;
}

}  // namespace strain::text
