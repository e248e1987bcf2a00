#pragma once

#include <filesystem>
#include <optional>

#include "runtime/job.h"
#include "trainer/config/flags.h"
#include "trainer/hub/dataset.h"

namespace strain {

constexpr const char* kGenerationConfig = "generation_config.json";

struct ModelPaths {
  std::filesystem::path config;                  // the file
  std::filesystem::path tokenizer;               // the folder
  std::optional<std::filesystem::path> weights;  // the folder; none for a new model
};

// Finds them on this rank's node. What the hub or S3 must supply is downloaded once for the job, or once a
// node where the cache is not shared, and all ranks get the same commit. Every rank must call it.
ModelPaths locate_model(Job& job, const ModelFlags& flags);

// Just the file config.json, in the same way.
std::filesystem::path locate_config(Job& job, const ModelFlags& flags);

// The files of a data set, in the same way; see fetch_dataset.
DatasetFiles locate_dataset(Job& job, const std::string& name, const std::string& config,
                            DatasetSplits wanted = {});

// The names, with each s3:// key, prefix or glob replaced by local files, in the same way. Their names may
// hold characters that a glob has.
std::vector<std::string> locate_data_files(Job& job, const std::vector<std::string>& names);

}  // namespace strain
