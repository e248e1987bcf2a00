// Learning-rate schedules, as transformers and DeepSpeed define them.
#pragma once

#include <cstdint>
#include <optional>

#include "trainer/config/settings.h"

namespace strain::config {

// The length of the warm-up: `steps`, or else a share of the run.
struct Warmup {
  int64_t steps = 0;
  double share = 0;

  int64_t length(int64_t total_steps) const;
};

// What follows the warm-up.
enum class Decay { kNone, kLinear, kCosine };

Schedule transformers_schedule(double peak, Warmup warmup, Decay decay);

// WarmupLR, WarmupDecayLR and WarmupCosineLR.
struct DeepSpeedWarmup {
  double start = 0;
  double peak = 0;
  double end = 0;
  Warmup warmup;
  bool logarithmic = true;
  Decay decay = Decay::kNone;
  std::optional<int64_t> total_steps;  // the default is the run's

  double operator()(int64_t update, int64_t run_steps) const;
};

struct OneCycle {
  double min_lr = 0;
  double max_lr = 0;
  double rise_steps = 0;
  double fall_steps = 0;
  double rise_stairs = 0;  // 0: a smooth ramp
  double fall_stairs = 0;
  double decay_steps = 0;  // 0: no decay after the cycle
  double lr_decay = 0;
  double min_momentum = 0;
  double max_momentum = 0;
  double momentum_decay = 0;

  double learning_rate(int64_t update) const;
  std::pair<double, double> betas(int64_t update) const;
};

}  // namespace strain::config
