#include "spank/placement/gpu_choice.h"

#include <algorithm>

#include "fabric/gpu_matching.h"

namespace strain::spank {
namespace {

GpuIndex gpu_at(const Machine& machine, const std::string& address) {
  const auto found = std::ranges::find(machine.gpus, address, &Gpu::address);
  return found == machine.gpus.end() ? std::nullopt : GpuIndex(found - machine.gpus.begin());
}

// Returns each task's device index.
std::vector<int> assign_devices(const Machine& machine, const NodeGpus& gpus) {
  const auto matched = GpuMatching::of(gpus.views);
  std::vector<int> devices;
  for (int task = 0; task < std::ssize(gpus.views); ++task) {
    if (matched[task]) continue;
    // Two different unidentified GPUs may have the same name from Slurm, so a repeated name does not prove a
    // conflict.
    const GpuView& view = gpus.views[task];
    if (gpus.peers_missing ||
        !std::ranges::all_of(view, [&](auto& one) { return gpu_at(machine, one).has_value(); })) {
      for (const GpuView& one : gpus.views) {
        devices.push_back(static_cast<int>(devices.size() % std::max<size_t>(1, one.size())));
      }
      return devices;
    }
    throw Refusal("Slurm's GPU binding leaves local rank " + std::to_string(task) + " only " +
                  join(view, " and ") +
                  ", which other ranks need, and ranks cannot share a GPU; drop --gpu-bind and "
                  "--ntasks-per-gpu, and use --gpus-per-node=" +
                  std::to_string(gpus.granted));
  }
  for (const auto& device : matched) devices.push_back(device.value());
  return devices;
}

}  // namespace

GpuChoice choose_gpu(const Machine& machine, const NodeGpus& gpus, int local_rank) {
  GpuChoice choice{.granted = gpus.granted, .device = local_rank};
  if (gpus.granted == 0) return choice;
  const int tasks = static_cast<int>(gpus.views.size());
  if (tasks > gpus.granted) {
    throw Refusal(count_of(tasks, "task") + " but " + count_of(gpus.granted, "GPU") +
                  ", and ranks cannot share one; use --ntasks-per-node=" + std::to_string(gpus.granted) +
                  ", or --gpus-per-node=" + std::to_string(tasks) +
                  ", or --gres=none for a step that needs no GPU");
  }
  choice.peers_hidden =
      std::ranges::any_of(gpus.views, [&](const GpuView& view) { return std::ssize(view) < gpus.granted; });

  const std::vector<int> devices = assign_devices(machine, gpus);
  choice.device = devices.at(local_rank);
  choice.name = gpus.views[local_rank][choice.device];
  choice.gpu = gpu_at(machine, choice.name);

  if (tasks == 1) {
    for (const std::string& name : gpus.views[0]) choice.place_by.push_back(gpu_at(machine, name));
  } else if (!gpus.peers_missing) {
    for (int task = 0; task < tasks; ++task) {
      choice.place_by.push_back(gpu_at(machine, gpus.views[task][devices[task]]));
    }
  }
  return choice;
}

}  // namespace strain::spank
