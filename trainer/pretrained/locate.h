// Finding a job's inputs on each rank's node. What the hub or S3 must supply is downloaded once for the job,
// or once a node where the cache is not shared, and all ranks get the same commit. Every rank must make each
// call.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "runtime/job.h"
#include "trainer/config/flags.h"
#include "trainer/remote/dataset.h"

namespace strain {

constexpr const char* kGenerationConfig = "generation_config.json";

// The commits of remote inputs, under keys such as "model Qwen/Qwen3-8B" and "dataset tatsu-lab/alpaca@v2".
struct Commits {
  std::map<std::string, std::string>
      earlier;  // of the run that resumes; they are taken in place of the newest
  std::map<std::string, std::string> used;
};

struct ModelPaths {
  std::filesystem::path config;                  // the file; empty for --model_type
  std::filesystem::path tokenizer;               // the folder
  std::optional<std::filesystem::path> weights;  // the folder; none for a new model
};

ModelPaths locate_model(Job& job, const ModelFlags& flags, Commits& commits);

// One part of it alone.
std::filesystem::path locate_config(Job& job, const ModelFlags& flags, Commits& commits);
std::filesystem::path locate_tokenizer(Job& job, const ModelFlags& flags, Commits& commits);

// The files of the flags' data set; see fetch_dataset.
DatasetFiles locate_dataset(Job& job, const DataFlags& flags, DatasetSplits wanted, Commits& commits);

// The names, with each s3:// key, prefix or glob replaced by local files. Their names may hold characters
// that a glob has.
std::vector<std::string> locate_data_files(Job& job, const std::vector<std::string>& names, Commits& commits);

}  // namespace strain
