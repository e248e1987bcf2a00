#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trainer/checkpoint/manifest.h"
#include "trainer/config/flags.h"

namespace strain {

// The files that a run reads, and those that it will write in the output folder. It is filled in as they
// become known.
struct RunFiles {
  std::vector<std::string> logs;
  std::optional<ModelAssets> model_assets;  // the new model's configuration and tokenizer
  std::vector<std::filesystem::path> inputs;
  std::vector<std::string> data_patterns;  // as the user gave them
};

// Returns the files that are known from the flags and the configuration alone, before anything is downloaded
// or read.
RunFiles run_files_of(const TrainFlags& flags, const Settings& settings);

}  // namespace strain
