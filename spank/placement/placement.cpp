#include "spank/placement/placement.h"

#include <algorithm>

namespace strain::spank {
namespace {

using Cores = std::vector<const Core*>;

// One task's share of the cores.
struct Share {
  std::vector<CpuSet>
      // The granted CPUs near the task's GPU, from the nearest set to the widest. The last set is the whole
      // grant.
      localities;
  Cores cores;
  size_t promised = 0;  // cores.size(), plus those promised from the locality that is being divided
};

Cores cores_within(const Machine& machine, const CpuSet& cpus) {
  Cores cores;
  for (const Core& core : machine.cores) {
    if (intersects(core.cpus, cpus)) cores.push_back(&core);
  }
  return cores;
}

Share share_near(const Machine& machine, const CpuSet& granted, GpuIndex gpu) {
  Share share;
  if (gpu) {
    for (const CpuSet& locality : machine.gpus.at(*gpu).localities) {
      if (intersects(locality, granted)) share.localities.push_back(locality & granted);
    }
  }
  share.localities.push_back(granted);
  return share;
}

// Hands out cores so that, in the end, no share is more than one core larger than another.
class CoreDivider {
 public:
  CoreDivider(Cores cores, size_t tasks)
      : free_(std::move(cores)), quota_(free_.size() / tasks), spare_(free_.size() % tasks) {}

  // Divides the locality's free cores among the shares, always adding to the smallest. Each share gets a run
  // of neighbouring cores.
  void divide(const CpuSet& locality, const std::vector<Share*>& shares) {
    const auto outside = std::stable_partition(free_.begin(), free_.end(),
                                               [&](auto* core) { return intersects(core->cpus, locality); });
    for (auto left = outside - free_.begin(); left > 0; --left) {
      Share* smallest = *std::ranges::min_element(shares, {}, &Share::promised);
      if (smallest->promised > quota_ || (smallest->promised == quota_ && spare_ == 0)) break;
      if (smallest->promised++ == quota_) --spare_;
    }
    auto next = free_.begin();
    for (Share* share : shares) {
      while (share->cores.size() < share->promised) share->cores.push_back(*next++);
    }
    free_.erase(free_.begin(), next);
    std::ranges::sort(free_);
  }

 private:
  Cores free_;
  size_t quota_;
  size_t spare_;
};

// Every task takes cores from its nearest locality before any task looks farther. Small localities are
// divided before the larger ones that contain them, because tasks in a larger one have more choice.
void divide_cores(const Cores& cores, std::vector<Share>& shares) {
  CoreDivider divider(cores, shares.size());
  for (const bool nearest_only : {true, false}) {
    std::vector<std::pair<CpuSet, std::vector<Share*>>> rounds;
    for (Share& share : shares) {
      for (size_t i = 0; i < (nearest_only ? 1 : share.localities.size()); ++i) {
        auto round =
            std::ranges::find(rounds, share.localities[i], [](const auto& one) { return one.first; });
        if (round == rounds.end()) round = rounds.insert(round, {share.localities[i], {}});
        round->second.push_back(&share);
      }
    }
    std::ranges::stable_sort(rounds, {}, [](const auto& round) { return round.first.count(); });
    for (const auto& [locality, members] : rounds) divider.divide(locality, members);
  }
}

// When there are more tasks than cores, each task takes the nearest of the least busy cores.
void oversubscribe_cores(const Cores& cores, std::vector<Share>& shares) {
  Cores least_busy;
  for (Share& share : shares) {
    if (least_busy.empty()) least_busy = cores;
    for (const CpuSet& locality : share.localities) {
      const auto core =
          std::ranges::find_if(least_busy, [&](auto* one) { return intersects(one->cpus, locality); });
      if (core == least_busy.end()) continue;
      share.cores = {*core};
      least_busy.erase(core);
      break;
    }
  }
}

Cores nearest_cores(const Share& share) {
  Cores nearest;
  for (const CpuSet& locality : share.localities) {
    std::ranges::copy_if(share.cores, std::back_inserter(nearest),
                         [&](auto* core) { return intersects(core->cpus, locality); });
    if (!nearest.empty()) break;
  }
  return nearest;
}

CpuSet cpus_of(const Cores& cores) {
  CpuSet cpus;
  for (const Core* core : cores) cpus |= core->cpus;
  return cpus;
}

std::vector<int> numa_nodes_of(const Cores& cores) {
  std::vector<int> nodes;
  for (const Core* core : cores) nodes.push_back(core->numa);
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

Words nics_near(const Machine& machine, const CpuSet& cpus) {
  Words near, all;
  for (const Nic& nic : machine.nics) {
    all.push_back(nic.name);
    if (intersects(nic.cpus, cpus)) near.push_back(nic.name);
  }
  return near.empty() ? all : near;
}

Placement to_placement(const Machine& machine, const Share& share, GpuIndex gpu, Binding binding) {
  const CpuSet& granted = share.localities.back();
  const Cores nearest = nearest_cores(share);
  const Cores& own = binding == Binding::kCore || binding == Binding::kNuma ? nearest : share.cores;
  Placement placement{.gpu = gpu,
                      .cpus = binding == Binding::kNone ? granted : cpus_of(own) & granted,
                      .threads = std::max(1, static_cast<int>(own.size())),
                      .numa = numa_nodes_of(nearest),
                      .nics = gpu ? machine.gpus.at(*gpu).nics : nics_near(machine, cpus_of(nearest))};
  if (binding == Binding::kNuma) {
    for (const Core& core : machine.cores) {
      if (std::ranges::binary_search(placement.numa, core.numa)) placement.cpus |= core.cpus & granted;
    }
  }
  return placement;
}

}  // namespace

std::vector<Placement> place(const Machine& machine, const CpuSet& granted, const std::vector<GpuIndex>& gpus,
                             int tasks, Binding binding) {
  const Cores cores = cores_within(machine, granted);
  if (cores.empty()) throw Refusal("the machine has none of the CPUs " + quote(cpu_list(granted)));
  const auto gpu_of = [&](size_t task) { return task < gpus.size() ? gpus[task] : std::nullopt; };

  // A single task with several GPUs drives them all, or starts a worker for each, so no part of the node is
  // nearer to it than another.
  const bool drives_all = tasks == 1 && gpus.size() > 1;
  std::vector<Share> shares;
  shares.reserve(tasks);
  for (int task = 0; task < tasks; ++task) {
    shares.push_back(share_near(machine, granted, drives_all ? std::nullopt : gpu_of(task)));
  }
  if (shares.size() > cores.size()) {
    oversubscribe_cores(cores, shares);
  } else {
    divide_cores(cores, shares);
  }

  std::vector<Placement> placements;
  placements.reserve(tasks);
  for (const Share& share : shares)
    placements.push_back(to_placement(machine, share, gpu_of(placements.size()), binding));
  return placements;
}

Placement describe_placement(const Machine& machine, const CpuSet& cpus, GpuIndex gpu) {
  Share share = share_near(machine, cpus, gpu);
  share.cores = cores_within(machine, cpus);
  return to_placement(machine, share, gpu, Binding::kNone);
}

}  // namespace strain::spank
