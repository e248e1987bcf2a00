// Measures a node's traffic over RDMA and over TCP. The counters belong to the node, not to one job.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "spank/node/network.h"
#include "spank/usage/figures.h"

namespace strain::spank::usage {

class TrafficMeter {
 public:
  // TCP is counted on `interfaces`, except loopback. They should be those that have an address, so that the
  // members of a bond or a bridge are not counted again. `root` is a prefix for "/proc" and "/sys".
  explicit TrafficMeter(const std::vector<Interface>& interfaces, std::string root = "");

  // Returns the traffic since the meter was made.
  Traffic read() const;

 private:
  struct Port {
    std::filesystem::path sent, received;
    int bytes_per_count = 1;
  };

  bool add_port(Port port);
  void find_verbs_ports();
  void find_slingshot_ports();
  Traffic read_totals() const;

  std::string root_;
  std::set<std::string> ip_interfaces_;
  std::vector<Port> ports_;
  std::set<std::string> carried_interfaces_;  // those whose IP traffic the ports count too
  Traffic start_;
};

}  // namespace strain::spank::usage
