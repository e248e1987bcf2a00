// A run's settings, which result from reconciling the flags with the DeepSpeed configuration.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/dtype.h"
#include "trainer/data/activation_settings.h"

namespace strain {

enum class Offload { kNone, kCpu, kNvme };

struct ZeroSettings {
  int stage = 0;
  Offload optimizer = Offload::kNone;
  Offload parameters = Offload::kNone;  // only at stage 3
  std::string optimizer_folder;         // for NVMe offload
  std::string parameter_folder;
  std::optional<int>
      shard_size;  // if set, it divides the ranks into several groups that each hold the whole state
};

struct BatchSettings {
  int64_t micro_size = 8;    // examples in one forward pass of one rank
  int64_t accumulation = 1;  // micro-batches in a step
  int64_t global_size = 8;   // at most micro_size x accumulation x ranks / sequence_ranks

  bool operator==(const BatchSettings&) const = default;
};

struct AdamSettings {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decoupled = true;  // true for AdamW; false adds the decay to the gradient as an L2 penalty
  bool bias_correction = true;
  // DeepSpeed's own optimizer decays every parameter, while transformers' exempts norms and biases.
  bool decay_everything = false;
};

// The settings of fp16 loss scaling, with DeepSpeed's defaults.
struct LossScaleSettings {
  double initial = 65536;
  bool dynamic = true;
  int64_t window = 1000;  // steps without an overflow before the scale doubles
  int64_t hysteresis = 2;
  bool consecutive_hysteresis = false;
  double minimum = 1;
};

// Returns the learning rate of an update. Updates count from 1, and a skipped step does not count.
using Schedule = std::function<double(int64_t update, int64_t total_steps)>;

// Returns Adam's beta1 and beta2 for an update.
using BetaSchedule = std::function<std::pair<double, double>(int64_t update)>;

// The monitors that the DeepSpeed configuration turns on.
struct MonitorSettings {
  std::string tensorboard_folder;  // empty if off
  std::string csv_folder;          // empty if off
  bool wandb = false;
  std::string wandb_project;
  std::string wandb_team;
  std::string wandb_group;
};

struct Settings {
  DType precision = DType::kFp32;
  bool tf32 = false;           // fp32 matrix products may use TensorFloat-32 on a GPU
  bool deterministic = false;  // a GPU uses only kernels whose sums have a fixed order
  ActivationSettings activations;
  ZeroSettings zero;
  BatchSettings batch;
  AdamSettings adam;
  LossScaleSettings loss_scale;  // only with fp16
  double max_grad_norm = 1;      // 0 turns clipping off
  // The type in which ranks exchange gradients. The default is `precision`.
  std::optional<DType> communication_dtype;
  Schedule schedule;
  BetaSchedule betas;  // always set; returns the betas of `adam` unless the schedule is OneCycle
  std::string schedule_name;
  MonitorSettings monitors;
  std::vector<std::string> notes;  // messages on what was overridden, translated or has no effect
};

}  // namespace strain
