// Finds and verifies the checkpoints in a folder. Nothing here writes.
#pragma once

#include <functional>
#include <optional>

#include "trainer/checkpoint/manifest.h"
#include "trainer/io/notify.h"

namespace strain {

// Returns "checkpoint-STEP".
std::string checkpoint_name(int64_t step);

// Returns the step in a name such as "checkpoint-500", or nothing for any other name.
std::optional<int64_t> step_in_name(std::string_view name);

// Returns whether strain wrote this folder as a checkpoint. The checkpoint may be damaged.
bool is_checkpoint(const std::filesystem::path& folder);

// Returns the steps of the checkpoint-STEP folders in `folder`, newest first.
std::vector<int64_t> checkpoint_steps(const std::filesystem::path& folder);

struct Checkpoint {
  std::filesystem::path folder;
  Manifest manifest;
  // If the checkpoint is damaged, this is a sentence that names the file. The manifest may then be empty.
  std::optional<std::string> damage;
};

// Reads the manifest and verifies the files' checksums. When `parts` callers share the work, each verifies
// only its own `part`. Damage is reported in the result; the only exception thrown is NewerFormat.
Checkpoint inspect_checkpoint(const std::filesystem::path& folder, int part = 0, int parts = 1);

using Inspector = std::function<Checkpoint(const std::filesystem::path&)>;

// Returns the first undamaged checkpoint among `steps`, and calls `note` for each damaged one that it skips.
// Returns nothing if `steps` is empty, and throws if all are damaged.
std::optional<Checkpoint> newest_intact_checkpoint(const std::filesystem::path& folder,
                                                   const std::vector<int64_t>& steps,
                                                   const Inspector& inspect, const Notify& note);

// Does the same for all checkpoints in `folder`, without the help of other ranks.
std::optional<Checkpoint> newest_intact_checkpoint(const std::filesystem::path& folder, const Notify& note);

}  // namespace strain
