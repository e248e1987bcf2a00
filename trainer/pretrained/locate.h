// Finds a job's inputs on each rank's node. What comes from the hub or S3 is downloaded once for the job, or
// once on each node if the cache is not shared, and all ranks get the same commit. Every rank must make each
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
  std::map<std::string, std::string> earlier;  // those of the resumed run, which win over the newest
  std::map<std::string, std::string> used;
};

struct ModelPaths {
  std::filesystem::path config;                  // the file, or empty with --model_type
  std::filesystem::path tokenizer;               // the folder
  std::optional<std::filesystem::path> weights;  // the folder, or nothing for random weights
  // If --model_name_or_path is a PEFT folder, this is it, and `weights` is its base model's folder.
  std::optional<std::filesystem::path> adapter;
  // An adapter finds `weights` again by these: a path or a remote name, and a commit on the hub.
  std::string weights_name, weights_commit;
};

// Throws unless an adapter's configuration names a base model that can be looked for. Returns that name, and
// the revision if it applies to it.
std::pair<std::string, std::string> base_model_of(const std::filesystem::path& adapter);

ModelPaths locate_model(Job& job, const ModelFlags& flags, Commits& commits);

// These find one part of the model, and download no weights other than an adapter's.
std::optional<std::filesystem::path> locate_adapter(Job& job, const ModelFlags& flags, Commits& commits);
std::filesystem::path locate_config(Job& job, const ModelFlags& flags, Commits& commits);
std::filesystem::path locate_tokenizer(Job& job, const ModelFlags& flags, Commits& commits);

// Returns the files of --dataset_name, as fetch_dataset chooses them.
DatasetFiles locate_dataset(Job& job, const DataFlags& flags, const DatasetSplits& wanted, Commits& commits);

// Returns the names, with each s3:// key, prefix or glob replaced by local files. The names of those files
// may contain glob characters.
std::vector<std::string> locate_data_files(Job& job, const std::vector<std::string>& names, Commits& commits);

}  // namespace strain
