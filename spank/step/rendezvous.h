// Where a step's ranks meet. It is worked out once, from what the controller knows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "spank/step/options.h"

namespace strain::spank {

inline constexpr PortRange kDefaultPorts{20000, 25999};

struct Rendezvous {
  std::string address;    // the NodeAddr of rank 0's node
  Words other_addresses;  // that node's, as far as they are known: one may lie in the chosen network
  int port = 0;
  std::vector<int> node_ranks;  // by Slurm's node id; a node past the end has its id as its rank
  std::string secret;           // STRAIN_SECRET
};

struct NodeTasks {
  std::string name;
  std::vector<int> ranks;
};

// By Slurm's node id. In a heterogeneous step the components follow one another, and each counts from 0.
using Layout = std::vector<NodeTasks>;

struct NodeRecord {
  std::string name;
  std::string host_name;
  std::string address;
};

bool is_heterogeneous(const Layout& layout);
const std::string& first_rank_node(const Layout& layout);

// Nodes are ranked by their lowest task, so that node 0 holds rank 0 as torchrun and DeepSpeed assume.
std::vector<int> rank_nodes(const Layout& layout);

// The node's addresses that can be known without contacting it. May wait for DNS.
Words known_addresses(const NodeRecord& node, const std::string& suffix);

// The ports that the kernel gives to outgoing connections.
PortRange ephemeral_ports();

// The first of the step's `reserved` ports that the site's range holds, or, without a range, that is not
// ephemeral. Failing that, one derived from the ids.
int choose_port(uint32_t job, uint32_t step, const std::string& reserved,
                const std::optional<PortRange>& site, const PortRange& ephemeral);

// The names in a list such as "n[01-03,7],login". Throws Refusal.
Words expand_hosts(const std::string& list);

}  // namespace strain::spank
