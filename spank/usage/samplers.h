// The processes that measure a node's ranks, and the shared memory in which they leave their figures for the
// node's monitor.
//
// Each task starts its own sampler, which runs as the user. The monitor cannot do their work: under
// --gpus-per-task its device cgroup hides all GPUs but the first task's, and a call into NVML may never
// return.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "spank/step/task.h"
#include "spank/usage/rank_meter.h"

namespace strain::spank::usage {

class Samplers {
 public:
  // Call this before the tasks and their monitor are forked. `memory_mebibytes` is what Slurm has granted on
  // this node, or 0. Throws Refusal.
  Samplers(int tasks, uint64_t memory_mebibytes);
  ~Samplers();
  Samplers(const Samplers&) = delete;
  Samplers& operator=(const Samplers&) = delete;

  // Call this in a task, after it is bound and before exec. `index` is its position among the `tasks`. The
  // sampler is not the task's child, and ends when the task does. If it cannot start, the task still runs,
  // and the report counts the rank as missing.
  void start(int index, const Node& node, const Environment& slurm);

  // Call this in the monitor, about once a second. Returns the lines to send, which is most often none. With
  // `last`, it first has the samplers finish, and waits up to a second for them.
  Words lines_to_send(bool last);

 private:
  struct Slot;

  [[noreturn]] static void run_sampler(Slot& slot, const MeasuredTask& task);

  std::span<Slot> slots_;
  Measured memory_limit_bytes_;
  Clock::time_point created_ = Clock::now();
  Clock::time_point send_due_;
};

// Returns the `sample_usage` of a NodeMonitor, which is null if there are no samplers.
inline std::function<Words(bool last)> lines_from(std::optional<Samplers>& samplers) {
  if (!samplers) return nullptr;
  return [&one = *samplers](bool last) { return one.lines_to_send(last); };
}

}  // namespace strain::spank::usage
