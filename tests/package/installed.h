// The build, as it is once installed outside the checkout.
#pragma once

#include <filesystem>
#include <string>

#include "tests/cluster/cluster.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// The LibTorch that the trainer was built with.
std::filesystem::path torch_folder();

// A folder that holds `cmake --install` of one component.
class Prefix : public ScratchDir {
 public:
  explicit Prefix(const std::string& component);
};

// The one file of that name at any depth, since GNUInstallDirs differ between systems.
std::string find_file(const std::filesystem::path& folder, const std::string& name);

// Shell code that makes the folder an environment with torch, and hides torch where it was. It needs a mount
// namespace of its own.
std::string move_torch_to(const std::filesystem::path& environment);

void skip_without(const std::string& program);

// sbatch/summarize.sbatch with a small T5 and its data, in a folder that also gets job.log and the model.
class ExampleJob : public ScratchDir {
 public:
  ExampleJob();

  // `variables` are as for --export, and must put strain on the PATH.
  Outcome submit(const Cluster& cluster, const std::string& variables) const;

  // Submits it, and checks that it trains.
  void check_trains(const Cluster& cluster, const std::string& variables) const;

  // The arguments with which strain evaluates the trained model on a Parquet file.
  Command parquet_evaluation() const;

 private:
  std::string model_;
};

}  // namespace strain::test
