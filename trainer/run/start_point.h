#pragma once

#include "runtime/job.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/config/flags.h"

namespace strain {

// Where a start of `strain train` begins.
struct Origin {
  std::optional<Checkpoint> checkpoint;  // whole; none: at the first step
  bool in_output = false;                // it lies in the output folder
  bool chosen = false;                   // by name, so that any later ones there are superseded, not damaged
  bool overwrites = false;               // what the output folder holds is to go

  int64_t step() const { return checkpoint ? checkpoint->manifest.run.totals.steps : 0; }
};

// Of this process's arguments.
std::string command_digest();

// The ranks share the reading of the checkpoints, and write nothing. Every rank must call it.
Origin find_origin(Job& job, const TrainFlags& flags);

// A run keeps its global batch on any number of ranks, unless the user has changed a batch setting.
struct ResumedSettings {
  Settings settings;
  BatchSettings asked;  // what the user's settings give, for the ranks that they were meant for
};

ResumedSettings resolve_for(const Origin& origin, const EngineFlags& flags, int ranks);

}  // namespace strain
