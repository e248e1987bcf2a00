#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/gpu/stand_in/computing/socket.h"
#include "tests/gpu/stand_in/network.h"

namespace stand_in {

struct Transfer {
  int peer;
  std::span<std::byte> bytes;
  std::string name;  // the operation's name, which must be the same at both ends
};

// Holds a TCP connection to each rank of a communicator and one from each, this rank included.
class Links {
 public:
  // The id is the address of a thread that tells the ranks where the others listen.
  static ncclUniqueId new_id();
  Links(const ncclUniqueId& id, int rank, int ranks);

  int rank() const { return rank_; }
  int ranks() const { return static_cast<int>(nodes_.size()); }

  // Returns the first rank that has the same host name as `rank`.
  int node_of(int rank) const { return nodes_.at(rank); }

  // Runs all the transfers at once, in order for each peer. A send waits for its receive, however small it
  // is, so that no socket's buffer hides a deadlock. On a failure it shuts the links down and throws.
  void move(std::span<const Transfer> sends, std::span<const Transfer> receives) const;

  // Any thread may call it.
  void shut_down() const;

 private:
  void send(const Transfer& transfer) const;
  void receive(const Transfer& transfer) const;

  int rank_;
  std::vector<int> nodes_;
  std::vector<Socket> to_, from_;
};

}  // namespace stand_in
