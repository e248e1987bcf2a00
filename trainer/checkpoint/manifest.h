// What a checkpoint holds, and where its run stood. strain-checkpoint(5) describes the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/error.h"
#include "trainer/config/settings.h"
#include "trainer/report/records.h"
#include "trainer/zero/state.h"

namespace strain {

inline constexpr const char* kManifestFile = "manifest.json";

// The checkpoint's folder for Adam's moments.
inline constexpr const char* kOptimizerFolder = "optimizer";

// Each chunk of a file has a checksum of its own, so that ranks can share the checking.
inline constexpr int64_t kChunkBytes = 16 << 20;

// The files that make weights a Hugging Face folder, by name.
using Companions = std::map<std::string, std::string>;

// Rises when strain changes the examples that the same data and flags give.
inline constexpr int64_t kDataRules = 2;

struct StoredFile {
  std::string name;  // relative to the checkpoint: a plain name, perhaps in kOptimizerFolder
  int64_t bytes = 0;
  std::vector<uint32_t> checksums;
};

// One thing that the maths of a run depends on.
struct Fact {
  std::string name;
  std::string value;
  std::string source;  // where a value that is only a digest came from; for people, and never compared
};

// The held-out loss that a run began with, to compare its last one with.
struct Baseline {
  int64_t step = 0;
  double loss = 0;
  bool is_sample = false;  // of a few of the records, where no evaluation was asked for
  std::string data;        // the held-out examples' fingerprint
};

struct RunState {
  RunTotals totals;  // `records` is also the position in the one global order
  int64_t total_steps = 0;
  EngineCounters counters;
  BatchSettings batch;  // as the user's settings gave it, for the ranks that the run then had
  std::vector<Fact> facts;
  std::string command;  // a digest of the command line that saved it
  int64_t data_rules = kDataRules;
  std::map<std::string, std::string> commits;  // of the models and data that came from the hub or S3
  std::string chat_date;                       // the day that chat templates take for today
  std::optional<Baseline> baseline;
  int64_t split_above_bytes = 0;  // micro-batches whose activations need more are split; 0 if none is
};

struct Manifest {
  RunState run;
  std::vector<StoredFile> files;  // all but the manifest

  int64_t bytes() const;
};

// Such a checkpoint is not damaged, and must not be passed over.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

// Throws NewerFormat, or Error where the manifest is missing or damaged.
Manifest read_manifest(const std::filesystem::path& checkpoint);

// Atomically and durably.
void write_manifest(const std::filesystem::path& checkpoint, const Manifest& manifest);

}  // namespace strain
