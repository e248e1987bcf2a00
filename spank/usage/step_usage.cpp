#include "spank/usage/step_usage.h"

#include <algorithm>
#include <array>

namespace strain::spank::usage {
namespace {

constexpr std::array kTrafficCounters{&Traffic::tcp_sent_bytes, &Traffic::tcp_received_bytes,
                                      &Traffic::rdma_sent_bytes, &Traffic::rdma_received_bytes};

NodeUsage add_up_node(const std::vector<const RankFigures*>& ranks, double step_seconds) {
  NodeUsage node{.name = ranks.front()->node};
  Measured cgroup_peak_bytes;
  for (const RankFigures* rank : ranks) {
    if (step_seconds > 0) node.busy_cpus += rank->busy_cpus * (rank->seconds / step_seconds);
    node.peak_memory_bytes += rank->peak_memory_bytes;
    // Each rank has measured the whole node for as long as it ran.
    node.cpus = std::max(node.cpus, rank->node_cpus);
    node.memory_limit_bytes = std::max(node.memory_limit_bytes, rank->memory_limit_bytes);
    cgroup_peak_bytes = std::max(cgroup_peak_bytes, rank->cgroup_peak_bytes);
    for (const auto counter : kTrafficCounters)
      node.traffic.*counter = std::max(node.traffic.*counter, rank->traffic.*counter);
  }
  node.memory_from_cgroup = cgroup_peak_bytes.has_value();
  node.peak_memory_bytes = cgroup_peak_bytes.value_or(node.peak_memory_bytes);
  return node;
}

}  // namespace

Traffic StepUsage::traffic() const {
  Traffic sum;
  for (const NodeUsage& node : nodes) {
    for (const auto counter : kTrafficCounters) {
      if (const Measured bytes = node.traffic.*counter) sum.*counter = (sum.*counter).value_or(0) + *bytes;
    }
  }
  return sum;
}

void Collector::add(const std::string& line) {
  const std::optional<Figures> figures = from_line(line);
  if (!figures) return;
  if (const auto* rank = std::get_if<RankFigures>(&*figures)) ranks_[rank->rank] = *rank;
  if (const auto* gpu = std::get_if<GpuFigures>(&*figures)) gpus_[gpu->node][gpu->id] = *gpu;
}

StepUsage Collector::usage(const std::string& step, bool succeeded) const {
  StepUsage total{.step = step, .succeeded = succeeded, .step_ranks = static_cast<int>(ranks_.size())};
  std::map<std::string, std::vector<const RankFigures*>> by_node;
  for (const auto& [number, rank] : ranks_) {
    total.seconds = std::max(total.seconds, rank.seconds);
    total.step_ranks = std::max(total.step_ranks, rank.step_ranks);
    total.ended_ranks += rank.ended ? 1 : 0;
    total.ranks.push_back(rank);
    by_node[rank.node].push_back(&rank);
  }
  for (const auto& [number, rank] : ranks_) {
    const auto& on_node = by_node.at(rank.node);
    if (on_node.front() != &rank) continue;
    total.nodes.push_back(add_up_node(on_node, total.seconds));
    if (!gpus_.contains(rank.node)) continue;
    for (const auto& [id, gpu] : gpus_.at(rank.node)) total.gpus.push_back(gpu);
  }
  return total;
}

}  // namespace strain::spank::usage
