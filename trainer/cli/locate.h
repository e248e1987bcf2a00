#pragma once

#include <filesystem>
#include <optional>

#include "runtime/job.h"
#include "trainer/config/flags.h"

namespace strain {

struct ModelPaths {
  std::filesystem::path config;                  // the file
  std::filesystem::path tokenizer;               // the folder
  std::optional<std::filesystem::path> weights;  // the folder; none for a new model
};

// Finds them on this rank's node. What the hub must supply is downloaded once for the job, or once a node
// where the cache is not shared, and all ranks get the same commit. Every rank must call it.
ModelPaths locate_model(Job& job, const ModelFlags& flags);

// Just the file config.json, in the same way.
std::filesystem::path locate_config(Job& job, const ModelFlags& flags);

}  // namespace strain
