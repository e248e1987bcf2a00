// A monitor's connection to the `strainctl run` that started its step. In any other step it does nothing.
//
// Every monitor has its own, because `strainctl run` must notice the loss of any node, including the one that
// has the StepMonitor.
#pragma once

#include <string>

#include "spank/base/environment.h"
#include "spank/ending/channel.h"

namespace strain::spank {

// This variable holds "PORT TOKEN". srun exports it whatever --export says, because of its prefix. The token
// lets its holder cause a restart, so the tasks must not inherit the variable.
inline constexpr const char* kRestartAddressVariable = "SLURM_STRAIN_RUN";

// Slurm sets this to srun's address for each task. `strainctl run` sets it for srun itself.
inline constexpr const char* kSrunHostVariable = "SLURM_LAUNCH_NODE_IPADDR";

// The first line on a connection is the token and one of the first two words below. A NodeMonitor goes on
// with copies of its kFailed, kSignal, kStopping and kLeave reports, and the StepMonitor with kBlame and
// kExplained. The only answer is kEnd, which tells a NodeMonitor to kill its tasks.
namespace report {
inline constexpr const char* kNodeLink = "node";  // NODE HOST STEP_NODES STEP_TASKS
inline constexpr const char* kStepLink = "step";
inline constexpr const char* kBlame = "blame";  // NODE CAUSE, where NODE may be empty
}  // namespace report

class RestartLink {
 public:
  // These wait up to a second for the connection. The first takes a task's environment, and the second reads
  // this process's own.
  static RestartLink of_node(const Environment& slurm);
  static RestartLink of_step();

  // Sends the line, if it is of a kind that `strainctl run` reads.
  void send(const std::string& line);

  // Returns what to pass to poll(). Call is_told_to_end() after poll().
  pollfd events() const { return channel_.events(); }
  bool is_told_to_end() { return channel_.is_open() && channel_.next_line().has_value(); }

 private:
  RestartLink(const Environment& slurm, const Words& greeting);

  Channel channel_;
};

}  // namespace strain::spank
