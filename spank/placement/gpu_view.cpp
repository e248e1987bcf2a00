#include "spank/placement/gpu_view.h"

#include <algorithm>

namespace strain::spank {
namespace {

bool has_driver(const Machine& machine) {
  return std::ranges::any_of(machine.gpus, [](const Gpu& gpu) { return !gpu.file.empty(); });
}

// Identifies a GPU by Slurm's index, which is all we have if no driver maps device files to GPUs or if the
// driver does not know a UUID. Slurm's AutoDetect numbers GPUs in bus order.
std::string address_by_id(const Machine& machine, const std::string& id) {
  const auto index = to_number(id, 0, static_cast<int>(machine.gpus.size()) - 1);
  return index ? machine.gpus[*index].address : "";
}

// Returns the GPU's PCI address, or "" if the GPU cannot be identified.
std::string address_of(const Machine& machine, const std::string& id, const std::string& handle,
                       const Words& openable) {
  if (handle.starts_with("GPU-")) {
    const auto gpu = std::ranges::find(machine.gpus, handle.substr(4), &Gpu::uuid);
    if (gpu != machine.gpus.end() && !gpu->uuid.empty()) return gpu->address;
    return std::ranges::count(machine.gpus, "", &Gpu::uuid) > 0 ? address_by_id(machine, id) : "";
  }
  if (handle.starts_with("MIG-")) return "";  // A MIG slice has no PCI address of its own.
  if (!has_driver(machine)) return address_by_id(machine, id);
  // CUDA numbers the GPUs that it can open in bus order, and the variable selects among those.
  const auto index = to_number(handle, 0, static_cast<int>(openable.size()) - 1);
  return index ? openable[*index] : "";
}

}  // namespace

GpuList GpuList::from(const Environment& environment) {
  const std::string cuda = environment.get("CUDA_VISIBLE_DEVICES");
  return {split(environment.get("SLURM_STEP_GPUS"), ","),
          split(cuda.empty() ? environment.get("ROCR_VISIBLE_DEVICES") : cuda, ",")};
}

GpuView gpu_view(const Machine& machine, const GpuList& list, int granted, const Words& openable) {
  // If no variable selects among the GPUs, a task sees every GPU that it can open.
  if (list.handles.empty() && !openable.empty() && std::ssize(openable) <= granted) return openable;
  if (list.ids.empty()) return {};
  const Words& handles = list.handles.empty() ? list.ids : list.handles;
  GpuView view;
  for (size_t i = 0; i < handles.size(); ++i) {
    const std::string& handle = handles[i];
    const std::string& id = list.ids.size() == handles.size() ? list.ids[i] : handle;
    const std::string address = address_of(machine, id, handle, openable);
    view.push_back(!address.empty() ? address : to_number(handle) ? id : handle);
  }
  return view;
}

}  // namespace strain::spank
