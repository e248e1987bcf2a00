// Exports the configuration, tokenizer and code files that transformers needs beside the weights.
#pragma once

#include <map>
#include <optional>

#include "runtime/dtype.h"
#include "trainer/export/source.h"

namespace strain {

bool has_tokenizer(const std::filesystem::path& folder);

// Returns the names of the files that an export copies but training never reads.
std::vector<std::string> export_only_files();

struct AssetSources {
  std::optional<std::filesystem::path> config;        // the configuration file
  std::optional<std::filesystem::path> tokenizer;     // the tokenizer's folder
  std::vector<std::filesystem::path> folders;         // where to look for other files, in order of preference
  std::map<std::string, std::string> config_changes;  // keys, and their new values as JSON
};

// Writes a config.json that matches the tensors. Copies the tokenizer, the generation settings and the Python
// files that an "auto_map" needs. Returns the files' names, relative to `folder`.
std::vector<std::string> write_model_assets(const AssetSources& places, std::span<const JoinedTensor> tensors,
                                            DType dtype, const std::filesystem::path& folder,
                                            const Note& note);

}  // namespace strain
