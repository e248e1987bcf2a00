// Measures the use, the memory and the energy of GPUs. Each figure covers the whole GPU, whoever uses it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spank/placement/gpu_view.h"
#include "spank/usage/figures.h"
#include "spank/usage/nvml.h"

namespace strain::spank::usage {

// Returns the GPUs that a task must measure, with no figures yet: its own, and those that no rank has and
// that no earlier task can see. So each of the step's GPUs is measured once, by a task that may open it.
std::vector<GpuFigures> gpus_to_measure(const Machine& machine, const NodeGpus& gpus,
                                        const Environment& slurm);

class GpuMeter {
 public:
  // Loads NVML, unless there are no GPUs. A failure becomes the `problem` of the GPUs that it affects.
  explicit GpuMeter(std::vector<GpuFigures> gpus, const std::string& library = "libnvidia-ml.so.1");

  // Takes a sample, which stands for the `seconds` since the previous one.
  void sample(double seconds);

  const std::vector<GpuFigures>& figures() const { return gpus_; }

 private:
  struct Totals {
    Nvml::Device device = nullptr;
    double seconds = 0;
    double percent_seconds = 0;
    Measured start_joules;
  };

  std::vector<GpuFigures> gpus_;
  std::optional<Nvml> nvml_;
  std::vector<Totals> totals_;  // in the order of gpus_
};

}  // namespace strain::spank::usage
