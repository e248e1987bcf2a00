#include "spank/ending/restart_link.h"

#include <unistd.h>

#include "spank/ending/reports.h"
#include "spank/node/network.h"

namespace strain::spank {

RestartLink::RestartLink(const Environment& slurm, const Words& greeting) {
  std::string address = slurm.get(kRestartAddressVariable);
  const auto port = to_number(take_word(address), 1, 65535);
  if (!port) return;
  channel_ = Channel::connect_to(slurm.get(kSrunHostVariable), *port);
  // A monitor may exit without polling again, and lines sent before the connection exists would then be lost.
  pollfd connected{channel_.events().fd, POLLOUT};
  if (channel_.is_open()) poll(&connected, 1, 1000);
  channel_.send(address + " " + join(greeting, " "));
}

RestartLink RestartLink::of_node(const Environment& slurm) {
  return {slurm,
          {report::kNodeLink, slurm.get("SLURMD_NODENAME"), own_host_name(),
           slurm.get("SLURM_STEP_NUM_NODES"), slurm.get("SLURM_STEP_NUM_TASKS")}};
}

RestartLink RestartLink::of_step() { return {Environment(environ), {report::kStepLink}}; }

void RestartLink::send(const std::string& line) {
  if (!channel_.is_open()) return;
  const std::string kind = line.substr(0, line.find(' '));
  for (const char* wanted : {report::kFailed, report::kSignal, report::kStopping, report::kLeave,
                             report::kBlame, report::kExplained}) {
    if (kind == wanted) channel_.send(line);
  }
}

}  // namespace strain::spank
