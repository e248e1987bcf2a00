#include "spank/gpus.h"

#include <algorithm>

namespace strain::spank {
namespace {

template <typename Predicate>
GpuIndex find_gpu(const Machine& machine, Predicate matches) {
  const auto found = std::ranges::find_if(machine.gpus, matches);
  return found == machine.gpus.end() ? std::nullopt : GpuIndex(found - machine.gpus.begin());
}

// In the order of the list.
std::vector<GpuIndex> identify(const Machine& machine, GpuOrder order, const GpuList& list) {
  // Each MIG slice takes a place in Slurm's list, so that positions no longer stand for boards.
  const bool sliced =
      std::ranges::any_of(list.handles, [](const auto& one) { return one.starts_with("MIG-"); });
  const bool uuids_known = !find_gpu(machine, [](const Gpu& gpu) { return gpu.uuid.empty(); });
  std::vector<GpuIndex> gpus;
  for (size_t i = 0; i < list.ids.size(); ++i) {
    const std::string handle = i < list.handles.size() ? list.handles[i] : "";
    const auto id = to_number(list.ids[i]);
    GpuIndex gpu;
    if (handle.starts_with("GPU-")) {
      gpu = find_gpu(machine,
                     [&](const Gpu& one) { return !one.uuid.empty() && one.uuid == handle.substr(4); });
    }
    if (!gpu && id && !sliced && !(handle.starts_with("GPU-") && uuids_known)) {
      if (order == GpuOrder::kMinor) gpu = find_gpu(machine, [&](const Gpu& one) { return one.minor == id; });
      if (order == GpuOrder::kPci && *id < std::ssize(machine.gpus)) gpu = id;
    }
    gpus.push_back(gpu);
  }
  return gpus;
}

// CUDA counts the devices of a cgroup in bus order, whatever their files are called, unless UUIDs list them.
GpuList in_device_order(const Machine& machine, GpuOrder order, GpuList list) {
  const auto is_ordinal = [](const std::string& handle) { return to_number(handle).has_value(); };
  const auto on_bus = [&](const std::string& id) { return identify(machine, order, {.ids = {id}}).front(); };
  if (order == GpuOrder::kMinor && std::ranges::all_of(list.handles, is_ordinal)) {
    std::ranges::stable_sort(list.ids, {}, on_bus);
  }
  return list;
}

int position_of(const std::string& id, const Words& ids) {
  return static_cast<int>(std::ranges::find(ids, id) - ids.begin());
}

// With --gpus-per-task and its like, each task has GPUs that no other sees. It uses Slurm's first.
void seat_among_own(GpuChoice& choice, const GpuList& step, const GpuList& task) {
  const size_t each = task.ids.size();
  std::vector<GpuIndex> firsts;
  for (size_t i = 0; i < choice.seats.size(); i += each) firsts.push_back(choice.seats[i]);
  choice.seats = firsts;
  // --gpu-bind=map_gpu may hand the GPUs out in any order, and the cores must follow.
  if (each == 1 && position_of(task.ids[0], step.ids) < std::ssize(step.ids)) {
    choice.seat = position_of(task.ids[0], step.ids);
  }
}

}  // namespace

GpuList GpuList::from(const Environment& environment) {
  const std::string cuda = environment.get("CUDA_VISIBLE_DEVICES");
  return {split(environment.get("SLURM_STEP_GPUS"), ","),
          split(cuda.empty() ? environment.get("ROCR_VISIBLE_DEVICES") : cuda, ",")};
}

GpuChoice choose_gpu(const Machine& machine, GpuOrder order, const GpuGrant& grant, int local_rank,
                     int tasks) {
  const int seen = static_cast<int>(grant.task.ids.size());
  GpuChoice choice{.granted = std::max({grant.count, seen, static_cast<int>(grant.step.ids.size())}),
                   .device = local_rank,
                   .seats = identify(machine, order, grant.step),
                   .seat = local_rank};
  if (choice.granted == 0) return choice;
  const std::string granted = std::to_string(choice.granted);
  if (tasks > choice.granted) {
    throw Refusal(count_of(tasks, "task") + " but " + count_of(choice.granted, "GPU") +
                  ", and ranks cannot share one; use --ntasks-per-node=" + granted + ", or --gpus-per-node=" +
                  std::to_string(tasks) + ", or --gres=none for a step that needs no GPU");
  }
  if (seen == 0) return choice;

  const GpuList devices = in_device_order(machine, order, grant.task);
  choice.peers_hidden = seen < choice.granted;
  if (!choice.peers_hidden) {
    choice.seats = identify(machine, order, in_device_order(machine, order, grant.step));
  } else if (seen * tasks == choice.granted) {
    choice.device = position_of(grant.task.ids[0], devices.ids);
    seat_among_own(choice, grant.step, grant.task);
  } else if (seen * tasks < choice.granted) {
    // Which of the step's GPUs went to the other tasks cannot be known.
    choice.device = 0;
    choice.seats.clear();
  } else {
    // Tasks see overlapping sets. Only the GPU at a task's own position is sure not to be another's choice.
    choice.device =
        local_rank < std::ssize(grant.step.ids) ? position_of(grant.step.ids[local_rank], devices.ids) : seen;
    if (choice.device == seen) {
      throw RankRefusal("--gpu-bind leaves local rank " + std::to_string(local_rank) +
                        " only GPUs that other ranks may take, so no LOCAL_RANK is a safe device index; drop "
                        "--gpu-bind and use --gpus-per-node=" +
                        granted);
    }
  }
  choice.gpu = identify(machine, order, devices).at(choice.device);
  const bool has_uuid =
      choice.device < std::ssize(devices.handles) && !to_number(devices.handles[choice.device]);
  choice.name = (has_uuid ? devices.handles : devices.ids)[choice.device];
  return choice;
}

}  // namespace strain::spank
