#include "spank/usage/advice.h"

#include <algorithm>
#include <cmath>

#include "spank/base/text.h"
#include "spank/usage/units.h"

namespace strain::spank::usage {
namespace {

// A shorter step is mostly start-up. One that failed may not have got past loading its model.
constexpr double kShortestStepSeconds = 10, kShortestFailedStepSeconds = 600;
constexpr double kIdlePercent = 2;
constexpr double kStarvedThreads = 0.5, kStarvedShare = 0.5;
constexpr double kOversizedFactor = 4, kOversizedBytes = 2 * kGibibyte, kMemoryMargin = 2;
constexpr double kHeavyTcpBytesPerSecond = 10 * kMebibyte, kTcpOverRdma = 4;

// Each of the next four functions returns "" if it has nothing to say.

std::string advise_on_idle_gpus(const StepUsage& usage) {
  std::vector<const GpuFigures*> idle;
  for (const GpuFigures& gpu : usage.gpus) {
    if (gpu.busy_percent.value_or(100) < kIdlePercent) idle.push_back(&gpu);
  }
  if (idle.empty()) return "";
  const std::string first = "GPU " + idle[0]->id + " on " + idle[0]->node;
  const std::string finding = idle.size() == 1 ? first + " was idle. "
                                               : std::to_string(idle.size()) + " of " +
                                                     count_of(usage.gpus.size(), "GPU") +
                                                     " were idle, such as " + first + ". ";
  if (std::ranges::none_of(idle, [](const GpuFigures* gpu) { return gpu->rank.has_value(); }))
    return finding + "Start one rank for each GPU, or ask for fewer GPUs.";
  return finding + "Check that each rank computes on the GPU that LOCAL_RANK names, or ask for fewer GPUs.";
}

std::string advise_on_starved_ranks(const StepUsage& usage) {
  size_t starved = 0;
  const RankFigures* worst = nullptr;
  for (const RankFigures& rank : usage.ranks) {
    if (rank.seconds < kShortestStepSeconds ||
        rank.waiting_threads.value_or(0) < std::max(kStarvedThreads, kStarvedShare * rank.busy_cpus))
      continue;
    ++starved;
    if (worst == nullptr || rank.waiting_threads > worst->waiting_threads) worst = &rank;
  }
  if (worst == nullptr) return "";
  const std::string name = "rank " + std::to_string(worst->rank) + " on " + worst->node;
  const bool filled_its_cpus = worst->busy_cpus >= 0.8 * worst->cpus;
  return (starved == 1 ? name + " was starved of cores"
                       : count_of(starved, "rank") + " were starved of cores, most of all " + name) +
         ": on average " + decimal(worst->waiting_threads.value_or(0), 1) + " of its threads waited while " +
         decimal(worst->busy_cpus, 1) + " ran on its " + count_of(worst->cpus, "CPU") + ". " +
         (filled_its_cpus ? "Raise --cpus-per-task, or use fewer threads and data loader workers."
                          : "Other processes may share those CPUs, or its threads may be pinned to a few of "
                            "them; --deepspeed-map shows each rank's cores.");
}

// A step that failed or lost a rank may have run out of memory between two samples.
std::string advise_on_memory(const StepUsage& usage) {
  if (!usage.succeeded || !usage.is_complete()) return "";
  const double peak = std::ranges::max(usage.nodes, {}, &NodeUsage::peak_memory_bytes).peak_memory_bytes;
  const double limit =
      std::ranges::min(usage.nodes, {}, &NodeUsage::memory_limit_bytes).memory_limit_bytes.value_or(0);
  if (limit < kOversizedFactor * peak || limit - peak < kOversizedBytes) return "";
  return "the step had " + bytes_text(limit) + " of memory on each node, and used at most " +
         bytes_text(peak) + ". Unless another step needs more, ask for --mem=" +
         decimal(std::max(1.0, std::ceil(kMemoryMargin * peak / kGibibyte)), 0) +
         "G instead, and the job may start sooner.";
}

// Collectives send about as much as they receive, unlike reading a data set or writing a checkpoint.
std::string advise_on_tcp(const StepUsage& usage) {
  size_t nodes = 0;
  for (const NodeUsage& node : usage.nodes) {
    const Traffic& traffic = node.traffic;
    const double tcp = std::min(traffic.tcp_sent_bytes, traffic.tcp_received_bytes).value_or(0);
    const Measured rdma = std::min(traffic.rdma_sent_bytes, traffic.rdma_received_bytes);
    if (rdma && tcp >= std::max(kHeavyTcpBytesPerSecond * usage.seconds, kTcpOverRdma * *rdma)) ++nodes;
  }
  if (nodes < 2) return "";
  return "collectives seem to have gone over TCP: " + count_of(nodes, "node") +
         " with RDMA adapters sent and received mostly TCP. Run `strainctl check` in the job's environment, "
         "or "
         "set NCCL_DEBUG=INFO and look for NET/Socket.";
}

}  // namespace

std::vector<Advice> advise(const StepUsage& usage) {
  if (usage.seconds < (usage.succeeded ? kShortestStepSeconds : kShortestFailedStepSeconds)) return {};
  std::vector<Advice> advice{{"idle_gpus", advise_on_idle_gpus(usage)},
                             {"starved_ranks", advise_on_starved_ranks(usage)},
                             {"oversized_memory", advise_on_memory(usage)},
                             {"collectives_over_tcp", advise_on_tcp(usage)}};
  std::erase_if(advice, [](const Advice& one) { return one.text.empty(); });
  return advice;
}

}  // namespace strain::spank::usage
