#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trainer/checkpoint/manifest.h"
#include "trainer/config/flags.h"

namespace strain {

// What a start reads, and what it will write in the output folder, as far as that is known yet.
struct Footprint {
  std::vector<std::string> logs;
  std::optional<Companions> companions;  // the model's files beside its weights
  std::vector<std::filesystem::path> inputs;
  std::vector<std::string> data_patterns;  // as the user gave them
};

// What the flags and the configuration show, before anything is downloaded or read.
Footprint footprint_of(const TrainFlags& flags, const Settings& settings);

}  // namespace strain
