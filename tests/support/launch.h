#pragma once

#include <string>

#include "tests/support/process.h"

namespace strain::test {

// Returns the mpirun command that starts a program as `ranks` ranks on this host. It works as root and on
// fewer cores than ranks, and uses only loopback.
inline Command mpirun(int ranks) {
  return Command{"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--quiet"} +
         Command{"--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"} +
         // After a rank has failed, mpirun otherwise sleeps between the signals that it sends.
         Command{"--mca", "odls_base_sigkill_timeout", "0", "-n", std::to_string(ranks)};
}

}  // namespace strain::test
