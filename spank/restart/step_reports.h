// What the monitors of one step have told `strainctl run`. It does no I/O; ending/restart_link.h has the
// protocol.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "spank/base/due_time.h"
#include "spank/restart/srun_command.h"

namespace strain::spank {

class StepReports {
 public:
  // Reads a connection's first line, without its token. Returns the node's name, or "" for the StepMonitor.
  std::string greet(std::string line, Clock::time_point now);

  // Reads any later line. `node` is what greet() returned.
  void note(const std::string& node, std::string line, Clock::time_point now);

  // Maps each node that has reported to its host name.
  const std::map<std::string, std::string>& hosts() const { return hosts_; }
  StepSize size() const { return size_; }
  bool all_joined() const { return !hosts_.empty() && std::ssize(hosts_) >= size_.nodes; }
  DueTime started_at() const { return started_at_; }

  // Returns whether the step has failed, whatever status srun returns.
  bool failed() const { return verdict_ || (first_exit_ && !stopping()); }

  // Returns whether the tasks are ending because Slurm has signalled them. srun also does that when a node
  // fails to start its tasks, which does not count.
  bool stopping() const { return stopping_ && all_joined(); }

  // Returns when a failure was first reported or explained.
  DueTime failed_at() const { return failed_at_; }

  // These describe that failure. The first two return "" if they do not know.
  std::string cause() const;
  std::string blamed_node() const;
  bool was_killed() const { return killed_ && !explanation_; }

  bool got_signal_since(int signal, Clock::time_point time) const {
    return signalled_at_.contains(signal) && signalled_at_.at(signal) >= time;
  }

 private:
  struct Finding {
    std::string node;
    std::string cause;
  };

  std::optional<Finding> best_finding() const;
  std::string node_named_in(const std::string& text) const;

  std::map<std::string, std::string> hosts_;
  StepSize size_;
  DueTime started_at_;
  DueTime failed_at_;
  std::optional<Finding> explanation_;  // the trainer's own error
  std::optional<Finding> verdict_;      // the StepMonitor's, which may have been lost with its node
  std::optional<Finding> first_exit_;
  bool killed_ = false;
  bool stopping_ = false;
  std::map<int, Clock::time_point> signalled_at_;
};

}  // namespace strain::spank
