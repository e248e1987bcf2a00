// Keeps a run's id in report.json in the output folder, so that the monitors show one run across restarts.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace strain {

// The settings that strain-wandb reads from report.json. wandb chooses a value for each empty field.
struct WandbRun {
  std::string project;
  std::string entity;
  std::string group;
  std::string name;
  std::filesystem::path events;  // the folder of the event file
};

struct RunIdentity {
  std::string id;           // hexadecimal digits
  std::string replaced_id;  // the id of an earlier run in this folder, if this run replaces it
};

// Returns the saved id if the run resumes or Slurm has requeued its job, and otherwise a new one.
RunIdentity identify_run(const std::filesystem::path& output_dir, bool resumes);

void save_identity(const std::filesystem::path& output_dir, const std::string& id,
                   const std::optional<WandbRun>& wandb);

// Removes report.json. A new run without monitors calls this, so that it cannot adopt an earlier run's logs
// if it later resumes with monitors.
void forget_identity(const std::filesystem::path& output_dir);

}  // namespace strain
