// Keeps one rank's figures up to date, from the meters of its processes, its GPUs and its node.
#pragma once

#include "spank/base/due_time.h"
#include "spank/usage/gpu_meter.h"
#include "spank/usage/process_meter.h"
#include "spank/usage/traffic_meter.h"

namespace strain::spank::usage {

struct MeasuredTask {
  pid_t pid = 0;
  Clock::time_point started;
  Environment slurm;
  Measured memory_limit_bytes;
  std::vector<GpuFigures> gpus;  // from gpus_to_measure()
};

class RankMeter {
 public:
  explicit RankMeter(const MeasuredTask& task);

  // Loads NVML, which can take seconds. Until then the GPUs have no figures.
  void start_gpus();

  // Pass true for `last` if the task is known to have ended.
  void sample(bool last);

  bool ended() const { return figures_.ended; }

  // Returns the lines for the rank and its GPUs.
  Words lines() const;

 private:
  void sample_processes(Clock::time_point now);

  pid_t task_;
  Clock::time_point started_;
  RankFigures figures_;

  ProcessMeter processes_;
  std::optional<ProcessSample> first_sample_;
  Clock::time_point first_sampled_at_;
  std::string memory_statistics_;

  TrafficMeter traffic_;
  Clock::time_point traffic_due_;

  std::vector<GpuFigures> unmeasured_gpus_;
  std::optional<GpuMeter> gpus_;
  Clock::time_point gpus_sampled_at_;
};

// Returns the time between two updates of figures that are slow to read or to send. It grows with the age of
// the step, so that a step that is killed loses only a small part of them.
Clock::duration update_period(Clock::duration age);

}  // namespace strain::spank::usage
