#pragma once

#include <optional>

#include "runtime/job.h"

namespace strain {

// Time enough for another rank to report a failure and end the job.
inline constexpr std::chrono::seconds kReportGracePeriod(15);

// A way for ranks to reach each other, which is all that a Job of several needs.
class Rendezvous {
 public:
  Rendezvous() = default;
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  virtual ~Rendezvous() = default;

  virtual const Identity& self() const = 0;

  // Everyone's bytes, in rank order. Throws if a rank has gone. If some have not come within `timeout`, the
  // lowest rank that has throws an error that names them, and the others do after kHoldBack.
  virtual std::vector<std::string> exchange(std::string_view mine,
                                            std::optional<std::chrono::milliseconds> timeout) = 0;

  // Has every rank ended. Any thread may call it, and it may never return.
  virtual void abort() = 0;
};

// Null if `arrive` gives null. If it throws, this prints the cause and throws JobFailed.
std::unique_ptr<Job> join_rendezvous(const std::function<std::unique_ptr<Rendezvous>()>& make_rendezvous,
                                     const Patience& timeouts);

}  // namespace strain
