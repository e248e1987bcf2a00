// A rendezvous is how the ranks first find each other: through PMIx, or over TCP. This file builds a Job of
// several ranks on top of either.
#pragma once

#include <optional>

#include "runtime/job.h"

namespace strain {

// A rank waits this long for another rank to report a failure and end the job, before it reports it itself.
inline constexpr std::chrono::seconds kReportGracePeriod(15);

class Rendezvous {
 public:
  Rendezvous() = default;
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  virtual ~Rendezvous() = default;

  virtual const Identity& self() const = 0;

  // Returns the bytes of all ranks, in rank order. Throws if a rank has ended. If some ranks have not arrived
  // within `timeout`, the lowest rank that has arrived throws an error that names them. The others throw
  // kReportGracePeriod later.
  virtual std::vector<std::string> exchange(std::string_view mine,
                                            std::optional<std::chrono::milliseconds> timeout) = 0;

  // Ends every rank. Any thread may call it, and it need not return.
  virtual void abort() = 0;
};

// Returns a Job on the rendezvous that `make_rendezvous` returns, or null if that is null. If it throws, this
// prints the cause and throws JobFailed.
std::unique_ptr<Job> join_rendezvous(const std::function<std::unique_ptr<Rendezvous>()>& make_rendezvous,
                                     const Timeouts& timeouts);

}  // namespace strain
