#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "trainer/tokenizer/files/settings.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::text {

// A folder's tokenizer in one common form, whichever files it was saved in.
struct TokenizerDefinition {
  TokenizerDefinition(const std::filesystem::path& folder, const NewTokens& new_tokens);

  // Returns the tokens that have a standard role, and those with a custom name such as "image_token".
  std::map<std::string, std::string> named_tokens() const;

  std::vector<std::filesystem::path> files;  // the vocabulary file comes first
  Settings settings;
  // The content of an equivalent tokenizer.json. It lists each added token once, in the order that determines
  // their ids.
  JsonDocument pipeline;
  std::array<std::string, kRoleKeys.size()> roles;  // empty for a role that has no token
  size_t folder_token_count = 0;                    // how many added tokens the folder had; the rest are new
  std::vector<std::string> new_special_tokens;      // the new special tokens that have no role
  bool is_changed = false;  // whether new tokens or class overrides changed `pipeline`
};

}  // namespace strain::text
