// Helpers for tests that run inside the emulated node, where Slurm is running.
#pragma once

#include <string>

#include "tests/support/process.h"

namespace strain::test {

// These are the two ways to start ranks. Each goes after srun's other options.
inline const std::string kByPlugin = "--deepspeed", kByExec = "strainctl exec --";

// Runs a line of shell code, which must succeed.
inline Outcome shell(const std::string& line) {
  return run_ok({"sh", "-c", line}, {.deadline = std::chrono::minutes(15)});
}

// Restarts Slurm with some of slurm.sh's settings and GPUs of another vendor, for the life of the object.
class OtherSite {
 public:
  explicit OtherSite(const std::string& settings, const std::string& vendor = "nvidia") {
    shell("gpus.sh " + vendor + " && " + settings + " slurm.sh");
  }
  ~OtherSite() { run({"sh", "-c", "gpus.sh nvidia && slurm.sh"}); }
  OtherSite(const OtherSite&) = delete;
  OtherSite& operator=(const OtherSite&) = delete;
};

}  // namespace strain::test
