#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace strain {

// The cores that this thread may run on, in a form for other processes of the node.
std::string own_cores();

// Threads for work that one rank does while the node's others wait, and so can spare their cores.
class Workers {
 public:
  // Takes a piece's result. False ends the work.
  using Finish = std::function<bool()>;
  using Piece = std::function<Finish()>;

  // `borrowed` are the own_cores() of those ranks. By default there is a thread for each core.
  explicit Workers(std::span<const std::string> borrowed = {}, std::optional<int64_t> threads = {});

  int64_t threads() const { return threads_; }

  // Calls `next` for pieces until it has none, runs those at the same time, and finishes them one by one in
  // their order. Only a few are held at once. The first exception in that order is thrown.
  void run(const std::function<Piece()>& next) const;

 private:
  std::string cores_;
  int64_t threads_;
};

}  // namespace strain
