#pragma once

#include <map>
#include <optional>
#include <string>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

struct ClusterOptions {
  int nodes = 2;            // node nI is host hostI at 10.77.0.I
  int gpus = 4;             // fake GPUs on each node; a job sees them only if it asks Slurm for them
  std::optional<int> cpus;  // cores that each node claims: 8, or its share if pinned
  bool pinned = false;      // each node runs on its own share of the machine's cores
  bool plugin = true;
  // Extra lines for slurm.conf. Each replaces the default line with the same key, and a bare "Key=" removes
  // that line.
  std::string slurm_conf;
  std::map<std::string, std::string> daemon_environment;
};

// A private Slurm cluster with real daemons, which runs for the life of the object. Any number may exist at
// once.
class Cluster {
 public:
  explicit Cluster(const ClusterOptions& options = {});
  ~Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  // Runs a command, such as srun or sbatch, on the login host.
  Outcome run(const Command& command, const RunOptions& options = {}) const;
  Outcome run_ok(const Command& command, const RunOptions& options = {}) const;

  // Submits a job and waits for it to end. It polls, because `sbatch --wait` may take half a minute to notice
  // the end. The status is 0 if the job, or every task of the array, completed.
  Outcome run_batch(const Command& sbatch, const RunOptions& options = {}) const;

  // Runs a command on a node's host, outside Slurm. Nodes count from 1. Any status but 0 throws.
  // Changing the host's network or mounts takes root.
  Outcome run_on(int node, const Command& command) const;

  // Returns whether Slurm has taken any node out of service.
  bool any_node_drained() const;

  // Replaces plugstack.conf; the next step obeys it.
  void set_plugstack(const std::string& text) const;

  // Returns what slurmd and slurmstepd have logged on a node. Nodes count from 1.
  std::string node_log(int node) const;

  // Returns the folder that holds slurm.conf and the hosts file.
  std::filesystem::path folder() const { return state_.path(); }

 private:
  Command script(const std::string& verb) const;

  ScratchDir state_;
};

// Returns whether this Slurm was built with PMIx. Debian's 26.05 was not.
bool slurm_has_pmix();

// These return the paths of the built plugin and strainctl.
std::string plugin_path();
std::string strainctl_path();

}  // namespace strain::test
