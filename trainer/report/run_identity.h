// report.json in the output folder: what makes a run's starts one run for its monitors.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace strain {

// For strain-wandb. What is empty is left to wandb.
struct WandbRun {
  std::string project;
  std::string entity;
  std::string group;
  std::string name;
  std::filesystem::path events;  // the folder of the event file
};

struct RunIdentity {
  std::string id;           // letters and digits
  std::string replaced_id;  // of an earlier run in this folder, if this one starts anew
};

// The folder's, if this start resumes or Slurm has requeued its job; otherwise a new one.
RunIdentity identify_run(const std::filesystem::path& output_dir, bool resumes);

void save_identity(const std::filesystem::path& output_dir, const std::string& id,
                   const std::optional<WandbRun>& wandb);

// For a new run that has no monitor, so that a later start does not take an earlier run's logs for its own.
void forget_identity(const std::filesystem::path& output_dir);

}  // namespace strain
