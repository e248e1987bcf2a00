#pragma once

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "runtime/job.h"
#include "runtime/watchdog/progress_tracker.h"

namespace strain {

// Sends and receives that are waited for as one.
using Transfers = std::vector<MPI_Request>;

// Messages of bytes between the ranks. Between two ranks they arrive in the order in which they were sent.
// One thread makes every call but the constructor and abandon().
class MpiWorld {
 public:
  // Every rank must call it.
  explicit MpiWorld(Job& job);

  // Both wait for all ranks.
  void start();
  void finish();

  // Each message is below 2 GiB. An empty one is left out.
  void send(std::span<const std::byte> bytes, int peer, Transfers& transfers);
  void receive(std::span<std::byte> bytes, int peer, Transfers& transfers);

  // Empties `transfers`, sleeping while nothing moves.
  void wait(Transfers& transfers);

  // Where a collective shows that it is under way, for the deadline.
  OperationCounter& counter() const;

  // Makes wait() throw from now on.
  void abandon() { abandoned_ = true; }

 private:
  // A transfer fails when a peer has, so that failure gets the first word.
  void check(int status, const char* action) const;

  Identity self_;
  Watch& watchdog_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace strain
