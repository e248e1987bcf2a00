#pragma once

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <span>
#include <vector>

#include "runtime/job.h"

namespace strain {

// Sends and receives that are waited for as one.
struct Transfers {
  std::vector<MPI_Request> requests;
  std::vector<int> peers;
};

// Messages of bytes between the ranks. Between two ranks they arrive in the order in which they were sent.
// One thread makes every call but the constructor and abandon().
class MpiWorld {
 public:
  // Every rank must call it.
  explicit MpiWorld(Job& job);

  // Both wait for all ranks.
  void start();
  static void finish();

  // Each message is below 2 GiB. An empty one is left out.
  static void send(std::span<const std::byte> bytes, int peer, Transfers& transfers);
  static void receive(std::span<std::byte> bytes, int peer, Transfers& transfers);

  // Empties `transfers`, sleeping while nothing moves. Throws, naming `operation`, once patience runs out.
  void wait(Transfers& transfers, const char* operation);

  // Makes wait() throw from now on.
  void abandon() { abandoned_ = true; }

 private:
  Identity self_;
  std::chrono::milliseconds patience_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace strain
