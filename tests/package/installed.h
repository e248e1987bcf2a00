// Helpers for testing the build after it is installed outside the checkout.
#pragma once

#include <filesystem>
#include <string>

#include "tests/cluster/cluster.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// Returns the folder of the LibTorch that the trainer was built with.
std::filesystem::path torch_folder();

// A folder into which `cmake --install` has installed one component.
class Prefix : public ScratchDir {
 public:
  explicit Prefix(const std::string& component);
};

// Returns the file of that name at any depth, since GNUInstallDirs differ between systems.
std::string find_file(const std::filesystem::path& folder, const std::string& name);

// Returns shell code that turns the folder into a Python environment with torch, and hides the original
// torch. The code must run in its own mount namespace.
std::string move_torch_to(const std::filesystem::path& environment);

void skip_without(const std::string& program);

// A folder with sbatch/summarize.sbatch, a small T5 and its data. The job writes job.log and the trained
// model there.
class ExampleJob : public ScratchDir {
 public:
  ExampleJob();

  // `variables` are as for --export, and must put strain on the PATH.
  Outcome submit(const Cluster& cluster, const std::string& variables) const;

  // Submits the job, and checks that it trains.
  void check_trains(const Cluster& cluster, const std::string& variables) const;

  // Returns the arguments with which strain evaluates the trained model on a Parquet file.
  Command parquet_evaluation() const;

 private:
  std::string model_;
};

}  // namespace strain::test
