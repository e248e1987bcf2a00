// Chooses the rendezvous address and port of a step. They are worked out once, from what the controller
// knows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "spank/step/options.h"

namespace strain::spank {

inline constexpr PortRange kDefaultPorts{20000, 25999};

struct Rendezvous {
  std::string address;    // the NodeAddr of rank 0's node
  Words other_addresses;  // that node's other known addresses; one may be in the chosen network
  int port = 0;
  std::vector<int> node_ranks;  // indexed by Slurm's node id; a node beyond the end uses its id
  std::string secret;           // STRAIN_SECRET
};

struct NodeTasks {
  std::string name;
  std::vector<int> ranks;
};

// The tasks of each node, indexed by Slurm's node id. In a heterogeneous step the components follow one
// another, and each numbers its ranks from 0.
using Layout = std::vector<NodeTasks>;

struct NodeRecord {
  std::string name;
  std::string host_name;
  std::string address;
};

bool is_heterogeneous(const Layout& layout);
const std::string& first_rank_node(const Layout& layout);

// Returns each node's rank, or an empty list if every node uses its id. Nodes are ordered by their lowest
// task, so that node 0 holds rank 0, as torchrun and DeepSpeed assume.
std::vector<int> rank_nodes(const Layout& layout);

// Returns the node's addresses that can be found without contacting it. It may wait for DNS.
Words known_addresses(const NodeRecord& node, const std::string& suffix);

// Returns the ports that the kernel uses for outgoing connections.
PortRange ephemeral_ports();

// Returns the first of the step's `reserved` ports that is in the site's range or, if the site has set no
// range, that is not ephemeral. If there is none, it derives a port from the job and step ids.
int choose_port(uint32_t job, uint32_t step, const std::string& reserved,
                const std::optional<PortRange>& site, const PortRange& ephemeral);

// Expands a list such as "n[01-03,7],login" into names. Throws Refusal if a range is malformed.
Words expand_hosts(const std::string& list);

}  // namespace strain::spank
