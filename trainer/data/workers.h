#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace strain {

// Returns this thread's CPU affinity mask, as bytes that can be sent to the node's other ranks.
std::string own_cores();

// A pool of threads for work that one rank does while the node's other ranks wait. It borrows their cores.
class Workers {
 public:
  // A Piece runs in parallel with others, and returns a Finish that consumes its result. The work ends when a
  // Finish returns false.
  using Finish = std::function<bool()>;
  using Piece = std::function<Finish()>;

  // `borrowed` holds the own_cores() of the waiting ranks. By default there is one thread for each core.
  explicit Workers(std::span<const std::string> borrowed = {}, std::optional<int64_t> threads = {});

  int64_t threads() const { return threads_; }

  // Calls `next` until it returns no piece. The pieces run in parallel, and are finished one at a time in
  // their original order. Only a few are in memory at once. If any throw, the first exception in that order
  // is rethrown.
  void run(const std::function<Piece()>& next) const;

 private:
  std::string cores_;
  int64_t threads_;
};

}  // namespace strain
