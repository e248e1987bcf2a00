// What `strainctl run` asks Slurm about its own job.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "spank/base/environment.h"
#include "spank/restart/slurmd_probe.h"
#include "spank/step/options.h"

namespace strain::spank {

class Allocation {
 public:
  // Throws Refusal outside a running job.
  explicit Allocation(const Environment& slurm);

  // Asks the controller again. If it does not answer, the job is taken to be as it was.
  void refresh();

  bool is_running() const { return state_ == "RUNNING" || state_ == "SUSPENDED"; }

  // Returns the job's nodes, without those that the controller has given up on.
  const Words& nodes() const { return nodes_; }

  // Returns the ports on this host that a firewall lets the nodes reach.
  PortRange srun_ports() const { return srun_ports_; }

  // Returns what became of each node that does not answer.
  std::map<std::string, ProbeResult> probe(const Words& nodes, ProbeDepth depth) const;

  // Sends a signal to the tasks of the step that this srun has started. Returns false if there is none.
  bool signal_step(pid_t srun, int signal) const;

 private:
  void read_record(const std::string& records);

  std::string id_;
  std::string state_;
  Words nodes_;
  PortRange srun_ports_;
  std::string slurmd_port_;
  std::map<std::string, SlurmdAddress> addresses_;
};

}  // namespace strain::spank
