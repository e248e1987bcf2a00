#pragma once

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "runtime/job.h"
#include "runtime/watchdog/progress_tracker.h"

namespace strain {

// Holds sends and receives that are waited for together.
using Transfers = std::vector<MPI_Request>;

// Sends bytes between ranks over MPI. Messages between two ranks arrive in the order in which they were sent.
// Apart from the constructor and abandon(), all calls must come from one thread.
class MpiWorld {
 public:
  // Every rank must construct one.
  explicit MpiWorld(Job& job);

  // These initialize and finalize MPI. Both wait for all ranks.
  void start();
  void finish();

  // A message must be smaller than 2 GiB. An empty one is skipped.
  void send(std::span<const std::byte> bytes, int peer, Transfers& transfers);
  void receive(std::span<std::byte> bytes, int peer, Transfers& transfers);

  // Waits for all of `transfers`, and then clears the list. It sleeps while none makes progress.
  void wait(Transfers& transfers);

  // MPI moves data only inside its calls. When a transfer is complete on this rank, MPI may still hold a
  // message that the peer needs. So call this now and then between transfers.
  static void make_progress();

  // Returns the counter on which a collective registers with the watchdog.
  OperationCounter& counter() const;

  // Makes wait() throw from now on.
  void abandon() { abandoned_ = true; }

 private:
  // Ends the job unless `status` is success. A transfer usually fails because a peer has, so this reports a
  // secondary failure, and the peer's own message wins.
  void check(int status, const char* action) const;

  Identity self_;
  Watchdog& watchdog_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace strain
