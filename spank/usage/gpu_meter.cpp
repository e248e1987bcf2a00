#include "spank/usage/gpu_meter.h"

#include <algorithm>
#include <set>

#include "spank/placement/gpu_choice.h"

namespace strain::spank::usage {
namespace {

// Returns the reason if the query fails. A GPU may support only some queries: a MIG slice reports its memory
// but not its use, and GPUs before Volta report no energy.
std::string failure_of(const auto& query) {
  try {
    query();
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
  return "";
}

}  // namespace

std::vector<GpuFigures> gpus_to_measure(const Machine& machine, const NodeGpus& gpus,
                                        const Environment& slurm) {
  if (gpus.granted == 0) return {};
  const int local_rank = slurm.number("SLURM_LOCALID");
  const std::string node = slurm.get("SLURMD_NODENAME");
  std::vector<GpuFigures> own{
      {.node = node, .id = choose_gpu(machine, gpus, local_rank).name, .rank = slurm.number("SLURM_PROCID")}};
  std::set<std::string> taken;
  for (int task = 0; task < std::ssize(gpus.views); ++task) {
    taken.insert(choose_gpu(machine, gpus, task).name);
    if (task < local_rank) taken.insert(gpus.views[task].begin(), gpus.views[task].end());
  }
  for (const std::string& id : gpus.views.at(local_rank)) {
    if (!taken.contains(id)) own.push_back({.node = node, .id = id});
  }
  return own;
}

GpuMeter::GpuMeter(std::vector<GpuFigures> gpus, const std::string& library)
    : gpus_(std::move(gpus)), totals_(gpus_.size()) {
  if (gpus_.empty()) return;
  const std::string problem = failure_of([&] { nvml_.emplace(library); });
  for (size_t i = 0; i < gpus_.size(); ++i) {
    GpuFigures& gpu = gpus_[i];
    Totals& totals = totals_[i];
    gpu.problem = !nvml_ ? problem : failure_of([&] { totals.device = nvml_->find(gpu.id); });
    if (totals.device == nullptr) continue;
    failure_of([&] { gpu.model = nvml_->model(totals.device); });
    failure_of([&] { totals.start_joules = nvml_->energy_joules(totals.device); });
  }
}

void GpuMeter::sample(double seconds) {
  if (!nvml_) return;
  const Nvml& nvml = *nvml_;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    GpuFigures& gpu = gpus_[i];
    Totals& totals = totals_[i];
    if (totals.device == nullptr) continue;
    gpu.problem = failure_of([&] {
      totals.percent_seconds += seconds * nvml.busy_percent(totals.device);
      totals.seconds += seconds;
      if (totals.seconds > 0) gpu.busy_percent = totals.percent_seconds / totals.seconds;
    });
    failure_of([&] {
      const Nvml::Memory memory = nvml.memory(totals.device);
      gpu.peak_memory_bytes =
          std::max(gpu.peak_memory_bytes.value_or(0), static_cast<double>(memory.used_bytes));
      gpu.memory_bytes = static_cast<double>(memory.total_bytes);
    });
    failure_of([&] {
      if (totals.start_joules)
        gpu.energy_joules = std::max(0.0, nvml.energy_joules(totals.device) - *totals.start_joules);
    });
  }
}

}  // namespace strain::spank::usage
