#pragma once

#include "runtime/job.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/config/flags.h"

namespace strain {

// Where this job's training begins: at the first step, or after a checkpoint.
struct StartPoint {
  std::optional<Checkpoint> checkpoint;  // an intact checkpoint, or nothing for a new run
  bool in_output = false;                // the checkpoint lies in the output folder
  bool chosen = false;      // the user named it, so later checkpoints are superseded, not damaged
  bool overwrites = false;  // what the output folder holds is to be replaced

  int64_t step() const { return checkpoint ? checkpoint->manifest.run.totals.steps : 0; }
};

// Returns a digest of this process's arguments.
std::string command_digest();

// Finds the checkpoint to resume from, if any. The ranks share the work of checking it, and write nothing.
// Every rank must call it.
StartPoint find_start_point(Job& job, const TrainFlags& flags);

// A resumed run keeps its global batch size on any number of ranks, unless the user has changed a batch
// setting.
struct ResumedSettings {
  Settings settings;
  OpenChoices open;
  BatchSettings asked;  // the batch that the user's settings gave on the original number of ranks
};

ResumedSettings resolve_for(const StartPoint& start_point, const EngineFlags& flags, int ranks);

}  // namespace strain
