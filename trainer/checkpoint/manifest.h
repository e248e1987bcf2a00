// A checkpoint's manifest lists its files and records the state of the run. strain-checkpoint(5) describes
// the format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/error.h"
#include "trainer/config/plan_choice.h"
#include "trainer/report/results.h"
#include "trainer/zero/state.h"

namespace strain {

inline constexpr const char* kManifestFile = "manifest.json";

// This subfolder of a checkpoint holds Adam's moments.
inline constexpr const char* kOptimizerFolder = "optimizer";

// Each chunk of a file has its own checksum, so that ranks can share the work of verifying it.
inline constexpr int64_t kChunkBytes = 16 << 20;

// The files that a Hugging Face folder has beside its weights, such as config.json and the tokenizer's. It
// maps each name to the file's contents.
using ModelAssets = std::map<std::string, std::string>;

// Raise this version whenever the same data and flags start to give different examples.
inline constexpr int64_t kDataRules = 2;

struct StoredFile {
  std::string name;  // relative to the checkpoint: a file name, possibly under kOptimizerFolder
  int64_t bytes = 0;
  std::vector<uint32_t> checksums;
};

// A setting that is compared between ranks, or between a checkpoint and the run that resumes from it.
struct ComparedSetting {
  std::string name;
  std::string value;
  // If the value is a digest, this tells the user what it is a digest of. It is never compared.
  std::string source;
};

// The held-out loss at the start of a run, with which the final one is compared.
struct Baseline {
  int64_t step = 0;
  double loss = 0;
  bool is_sample = false;  // measured on a sample, since the user asked for no evaluation then
  std::string data;        // the held-out examples' fingerprint
};

// How the metric of --metric_for_best_model has fared so far.
struct BestSoFar {
  std::string criterion;    // such as "the lowest loss"
  std::string data;         // the held-out examples' fingerprint
  int64_t judged_step = 0;  // the step of the latest evaluation that has been counted
  int64_t evaluations_without_gain = 0;
  std::optional<double> value;
  std::optional<Evaluation> checkpoint;  // the latest evaluation that was the best and has a checkpoint
};

// The plan that a run trained with, and what it was chosen for.
struct SavedPlan {
  int ranks = 1;
  int node_ranks = 1;
  bool on_gpu = false;
  std::vector<std::string> chosen;  // the names of the choices that the user had left open
  PlanChoice choice;

  bool operator==(const SavedPlan&) const = default;
};

struct RunState {
  RunTotals totals;  // `totals.records` is also the position in the global order of examples
  int64_t total_steps = 0;
  EngineCounters counters;
  BatchSettings batch;  // as the user's settings gave it, for the number of ranks at that time
  std::vector<ComparedSetting> compared_settings;
  std::string command;  // a digest of the command line that saved it
  int64_t data_rules = kDataRules;
  std::map<std::string, std::string> commits;  // the versions of the inputs from the hub or S3
  std::string chat_date;                       // the date that chat templates see as today's
  std::optional<Baseline> baseline;
  // Micro-batches whose activations need more than this are split. It is 0 if none is split.
  int64_t split_above_bytes = 0;
  std::optional<BestSoFar> best;
  std::optional<SavedPlan> plan;  // older checkpoints have none
};

struct Manifest {
  RunState run;
  std::vector<StoredFile> files;  // every file except the manifest itself

  int64_t bytes() const;
};

// A newer strain wrote the checkpoint. It is not damaged, so a resume must not skip it.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

// Throws NewerFormat, or Error if the manifest is missing or damaged.
Manifest read_manifest(const std::filesystem::path& checkpoint);

// Writes the manifest atomically, and flushes it to disk.
void write_manifest(const std::filesystem::path& checkpoint, const Manifest& manifest);

}  // namespace strain
