#include "spank/placement.h"

#include <algorithm>

namespace strain::spank {
namespace {

using Cores = std::vector<const Core*>;

struct Claim {
  std::vector<CpuSet> circles;  // those that hold a granted core, nearest first; the last is the whole grant
  Cores cores;
  size_t due = 0;  // cores.size(), plus those promised from the circle that is being dealt
};

Cores cores_within(const Machine& machine, const CpuSet& cpus) {
  Cores cores;
  for (const Core& core : machine.cores) {
    if (intersects(core.cpus, cpus)) cores.push_back(&core);
  }
  return cores;
}

Claim claim_near(const Machine& machine, const CpuSet& granted, GpuIndex gpu) {
  Claim claim;
  if (gpu) {
    for (const CpuSet& circle : machine.gpus.at(*gpu).circles) {
      if (intersects(circle, granted)) claim.circles.push_back(circle & granted);
    }
  }
  claim.circles.push_back(granted);
  return claim;
}

// Hands out cores so that, in the end, no share is more than one core larger than another.
class Dealer {
 public:
  Dealer(Cores cores, size_t tasks)
      : free_(std::move(cores)), quota_(free_.size() / tasks), spare_(free_.size() % tasks) {}

  // Divides the circle's free cores among the claims, the poorest first, as runs of neighbouring cores.
  void deal(const CpuSet& circle, const std::vector<Claim*>& claims) {
    const auto outside = std::stable_partition(free_.begin(), free_.end(),
                                               [&](auto* core) { return intersects(core->cpus, circle); });
    for (auto left = outside - free_.begin(); left > 0; --left) {
      Claim* poorest = *std::ranges::min_element(claims, {}, &Claim::due);
      if (poorest->due > quota_ || (poorest->due == quota_ && spare_ == 0)) break;
      if (poorest->due++ == quota_) --spare_;
    }
    auto next = free_.begin();
    for (Claim* claim : claims) {
      while (claim->cores.size() < claim->due) claim->cores.push_back(*next++);
    }
    free_.erase(free_.begin(), next);
    std::ranges::sort(free_);
  }

 private:
  Cores free_;
  size_t quota_;
  size_t spare_;
};

// Every task draws on its nearest circle before any reaches farther. Small circles go before the large ones
// that hold them, whose tasks have more to choose from.
void divide_cores(const Cores& cores, std::vector<Claim>& claims) {
  Dealer dealer(cores, claims.size());
  for (const bool nearest_only : {true, false}) {
    std::vector<std::pair<CpuSet, std::vector<Claim*>>> rounds;
    for (Claim& claim : claims) {
      for (size_t i = 0; i < (nearest_only ? 1 : claim.circles.size()); ++i) {
        auto round = std::ranges::find(rounds, claim.circles[i], [](const auto& one) { return one.first; });
        if (round == rounds.end()) round = rounds.insert(round, {claim.circles[i], {}});
        round->second.push_back(&claim);
      }
    }
    std::ranges::stable_sort(rounds, {}, [](const auto& round) { return round.first.count(); });
    for (const auto& [circle, members] : rounds) dealer.deal(circle, members);
  }
}

// With more tasks than cores, each takes the nearest of the least busy cores.
void share_cores(const Cores& cores, std::vector<Claim>& claims) {
  Cores least_busy;
  for (Claim& claim : claims) {
    if (least_busy.empty()) least_busy = cores;
    for (const CpuSet& circle : claim.circles) {
      const auto core =
          std::ranges::find_if(least_busy, [&](auto* one) { return intersects(one->cpus, circle); });
      if (core == least_busy.end()) continue;
      claim.cores = {*core};
      least_busy.erase(core);
      break;
    }
  }
}

Cores nearest_cores(const Claim& claim) {
  Cores nearest;
  for (const CpuSet& circle : claim.circles) {
    std::ranges::copy_if(claim.cores, std::back_inserter(nearest),
                         [&](auto* core) { return intersects(core->cpus, circle); });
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

Placement settle(const Machine& machine, const Claim& claim, GpuIndex gpu, Binding binding) {
  const CpuSet& granted = claim.circles.back();
  const Cores nearest = nearest_cores(claim);
  const Cores& own = binding == Binding::kCore || binding == Binding::kNuma ? nearest : claim.cores;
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

  // A lone task with several GPUs drives them all, or starts a worker for each: no part of the node is
  // nearer.
  const bool drives_all = tasks == 1 && gpus.size() > 1;
  std::vector<Claim> claims;
  claims.reserve(tasks);
  for (int task = 0; task < tasks; ++task) {
    claims.push_back(claim_near(machine, granted, drives_all ? std::nullopt : gpu_of(task)));
  }
  if (claims.size() > cores.size()) {
    share_cores(cores, claims);
  } else {
    divide_cores(cores, claims);
  }

  std::vector<Placement> placements;
  placements.reserve(tasks);
  for (const Claim& claim : claims)
    placements.push_back(settle(machine, claim, gpu_of(placements.size()), binding));
  return placements;
}

Placement describe(const Machine& machine, const CpuSet& cpus, GpuIndex gpu) {
  Claim claim = claim_near(machine, cpus, gpu);
  claim.cores = cores_within(machine, cpus);
  return settle(machine, claim, gpu, Binding::kNone);
}

}  // namespace strain::spank
