// Finds out within seconds whether nodes are up. The controller takes SlurmdTimeout to notice that one is
// not.
#pragma once

#include <string>
#include <vector>

namespace strain::spank {

struct SlurmdAddress {
  std::string host;
  std::string port;
};

enum class ProbeDepth {
  // The node's kernel must accept a connection. slurmd never sees it, so nothing is logged.
  kHandshake,
  // slurmd itself must close the connection, which a frozen one does not do. It logs an empty message.
  kDaemon,
};

enum class ProbeResult {
  kAnswers,  // or this host could not ask
  kRefuses,  // the host is up, but slurmd is not running
  kSilent,
};

// Probes all of the addresses at once. It takes a few seconds if one is silent.
std::vector<ProbeResult> probe_slurmds(const std::vector<SlurmdAddress>& addresses, ProbeDepth depth);

}  // namespace strain::spank
