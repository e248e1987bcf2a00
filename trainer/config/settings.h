// What a run does, once the flags and the DeepSpeed configuration are reconciled.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/dtype.h"

namespace strain {

enum class Offload { kNone, kCpu, kNvme };

struct ZeroSettings {
  int stage = 0;
  Offload optimizer = Offload::kNone;
  Offload parameters = Offload::kNone;  // only at stage 3
  std::string optimizer_folder;         // for NVMe offload
  std::string parameter_folder;
};

struct BatchSettings {
  int64_t micro_size = 8;    // records in one forward pass of one rank
  int64_t accumulation = 1;  // micro-batches in a step
  int64_t global_size = 8;   // at most micro_size x accumulation x ranks

  bool operator==(const BatchSettings&) const = default;
};

struct AdamSettings {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decoupled = true;  // AdamW; otherwise the decay joins the gradient
  bool bias_correction = true;
  // DeepSpeed's own optimizer decays every parameter; that of transformers spares norms and biases.
  bool decay_everything = false;
};

// DeepSpeed's, with its defaults.
struct LossScaleSettings {
  double initial = 65536;
  bool dynamic = true;
  int64_t window = 1000;  // clean steps before the scale doubles
  int64_t hysteresis = 2;
  bool consecutive_hysteresis = false;
  double minimum = 1;
};

// The learning rate of an update. Updates count from 1, and a skipped step is none.
using Schedule = std::function<double(int64_t update, int64_t total_steps)>;

// Adam's beta1 and beta2 at an update.
using BetaSchedule = std::function<std::pair<double, double>(int64_t update)>;

// What the configuration's monitor blocks turn on.
struct MonitorSettings {
  std::string tensorboard_folder;  // empty: off
  std::string csv_folder;          // likewise
  bool wandb = false;
  std::string wandb_project;
  std::string wandb_team;
  std::string wandb_group;
};

struct Settings {
  DType precision = DType::kFp32;
  bool tf32 = false;           // fp32 matrix products may use TensorFloat-32 on a GPU
  bool recompute = false;      // gradient checkpointing
  bool deterministic = false;  // a GPU uses only kernels whose sums have a fixed order
  ZeroSettings zero;
  BatchSettings batch;
  AdamSettings adam;
  LossScaleSettings loss_scale;  // only with fp16
  double max_grad_norm = 1;      // 0 turns clipping off
  // What ranks send their gradients in, where that is not `precision`.
  std::optional<DType> communication_dtype;
  Schedule schedule;
  BetaSchedule betas;  // always set; those of `adam`, unless the schedule cycles them
  std::string schedule_name;
  MonitorSettings monitors;
  std::vector<std::string> notes;  // for the user: what was overridden, translated or has no effect here
};

}  // namespace strain
