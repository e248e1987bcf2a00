#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/job.h"

namespace strain {

// This process's connection to its PMIx server. It keeps to put, fence, get and abort, which are all that
// Slurm's server offers.
class PmixClient {
 public:
  PmixClient();
  ~PmixClient();
  PmixClient(const PmixClient&) = delete;
  PmixClient& operator=(const PmixClient&) = delete;

  const Identity& self() const { return self_; }

  // Everyone's bytes, in rank order. Throws if a rank has gone, or has not come within `patience`.
  std::vector<std::string> exchange(std::string_view mine, std::chrono::milliseconds patience);

  // Asks the launcher to end every rank.
  static void abort();

 private:
  std::string namespace_;
  Identity self_;
  int64_t exchanges_ = 0;
};

}  // namespace strain
