// The files that make weights a model which transformers loads.
#pragma once

#include <optional>

#include "runtime/dtype.h"
#include "trainer/export/source.h"

namespace strain {

bool has_tokenizer(const std::filesystem::path& folder);

// Those that an export copies, and that training does not read.
std::vector<std::string> export_only_files();

struct CompanionPlaces {
  std::optional<std::filesystem::path> config;     // the file
  std::optional<std::filesystem::path> tokenizer;  // the folder
  std::vector<std::filesystem::path> folders;      // for any other file, in order of preference
};

// Writes config.json to match the tensors, and copies the tokenizer, the settings for generation and the
// Python files that an "auto_map" needs. Returns the files' names within `folder`.
std::vector<std::string> write_companions(const CompanionPlaces& places,
                                          std::span<const JoinedTensor> tensors, DType dtype,
                                          const std::filesystem::path& folder, const Note& note);

}  // namespace strain
