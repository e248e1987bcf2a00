#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "trainer/tokenizer/files/settings.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::text {

// A folder's tokenizer in one form, whichever files it came in.
struct TokenizerDefinition {
  TokenizerDefinition(const std::filesystem::path& folder, const NewTokens& new_tokens);

  // The tokens that have a role, and those that the settings give a name of their own.
  std::map<std::string, std::string> named_tokens() const;

  std::vector<std::filesystem::path> files;  // the vocabulary first
  Settings settings;
  JsonDocument pipeline;  // as tokenizer.json, with every added token once, in the order that gives them ids
  std::array<std::string, kRoleKeys.size()> roles;  // empty where there is none
  size_t folder_token_count = 0;                    // those after them are new
  std::vector<std::string> new_special_tokens;      // that have no role
  bool is_changed = false;                          // by the new tokens, or by the class's stages
};

}  // namespace strain::text
