// Finding the checkpoints of a folder. Nothing here writes.
#pragma once

#include <functional>
#include <optional>

#include "trainer/checkpoint/manifest.h"

namespace strain {

// "checkpoint-STEP".
std::string checkpoint_name(int64_t step);

// The step that such a name gives.
std::optional<int64_t> step_in_name(std::string_view name);

// Whether strain wrote this folder as a checkpoint, whole or not.
bool is_checkpoint(const std::filesystem::path& folder);

// The steps of those in `folder` that have a checkpoint's name, newest first.
std::vector<int64_t> checkpoint_steps(const std::filesystem::path& folder);

struct Checkpoint {
  std::filesystem::path folder;
  Manifest manifest;
  std::optional<std::string> damage;  // a sentence that names the file; the manifest may then be empty
};

// Reads the manifest and checks the files, or one of `parts` shares of them. Throws only NewerFormat.
Checkpoint inspect_checkpoint(const std::filesystem::path& folder, int part = 0, int parts = 1);

using Inspector = std::function<Checkpoint(const std::filesystem::path&)>;
using Notifier = std::function<void(const std::string&)>;

// The first whole one of `steps`; `note` hears of each that is passed over. Nothing if there are no steps,
// and an Error if none is whole.
std::optional<Checkpoint> newest_whole_checkpoint(const std::filesystem::path& folder,
                                                  const std::vector<int64_t>& steps, const Inspector& inspect,
                                                  const Notifier& note);

// The same for all of the folder's, and for a process that works alone.
std::optional<Checkpoint> newest_whole_checkpoint(const std::filesystem::path& folder, const Notifier& note);

}  // namespace strain
