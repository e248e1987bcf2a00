// A cluster on which a test runs `strainctl run` in a job, and takes nodes away.
#pragma once

#include <cstdlib>
#include <string>

#include "tests/cluster/script.h"

namespace strain::test {

// KillWait and SlurmdTimeout are longer than a test may take, so a restart that waits for either fails it.
class FailingCluster : public Cluster {
 public:
  explicit FailingCluster(int nodes)
      : Cluster({.nodes = nodes, .slurm_conf = "KillWait=600\nSlurmdTimeout=600"}), nodes_(nodes) {}

  // Otherwise the controller and the other nodes would wait for a lost node before they shut down.
  ~FailingCluster() {
    for (int node = 1; node <= nodes_; ++node)
      run({source_dir() / "tests/cluster/lose_node.sh", folder(), "n" + std::to_string(node), "crash"});
    run({"scontrol", "update", "NodeName=n[1-" + std::to_string(nodes_) + "]", "State=DOWN", "Reason=end"});
  }
  FailingCluster(const FailingCluster&) = delete;
  FailingCluster& operator=(const FailingCluster&) = delete;

  // Runs a bash script in a job that holds every node, in `files`. The script runs on the login host, and can
  // use these functions:
  //
  //   await FILE...    returns when the files exist
  //   lose NODE HOW    see tests/cluster/lose_node.sh
  Outcome run_job(const ScratchDir& files, const std::string& script, const std::string& options = "") const {
    files.write("script", R"sh(
        await() { for file; do until [ -e "$file" ]; do sleep 0.05; done; done; }
        lose() { "$LOSE_NODE" "${SLURM_CONF%/*}" "$@"; }
        )sh" + script);
    return run_in(files, words("salloc --quiet --no-kill --exclusive -N" + std::to_string(nodes_) + " " +
                               options + " bash script"));
  }

  // Runs a command in `files`, with strain's programs and the tests' Python on the PATH.
  Outcome run_in(const ScratchDir& files, const Command& command) const {
    return run(Command{"env", "--chdir", files.path()} + command, environment(files));
  }

  static RunOptions environment(const ScratchDir& files) {
    const std::string python_folder = std::filesystem::path(python()).parent_path();
    return {
        .environment = {{"HOME", files.path()},
                        {"PATH", (build_dir() / "bin:").string() + python_folder + ":" + std::getenv("PATH")},
                        {"LOSE_NODE", source_dir() / "tests/cluster/lose_node.sh"},
                        {"OMP_NUM_THREADS", "1"},
                        {"CUDA_VISIBLE_DEVICES", ""}}};
  }

 private:
  int nodes_;
};

}  // namespace strain::test
