// Learning-rate schedules, as transformers and DeepSpeed define them.
#pragma once

#include <cstdint>
#include <optional>

#include "trainer/config/settings.h"

namespace strain::config {

// The warm-up lasts `steps` steps. If that is 0, it lasts `fraction` of the run.
struct Warmup {
  int64_t steps = 0;
  double fraction = 0;

  int64_t length(int64_t total_steps) const;
};

// How the rate falls after the warm-up.
enum class Decay { kNone, kLinear, kCosine };

Schedule transformers_schedule(double peak, Warmup warmup, Decay decay);

// After the warm-up, the rate follows `cycles` waves of a cosine between `peak` and `floor`.
Schedule cosine_schedule(double peak, Warmup warmup, double floor, double cycles);

// Implements DeepSpeed's WarmupLR, WarmupDecayLR and WarmupCosineLR.
struct DeepSpeedWarmup {
  double start = 0;
  double peak = 0;
  double end = 0;
  Warmup warmup;
  bool logarithmic = true;
  Decay decay = Decay::kNone;
  std::optional<int64_t> total_steps;  // by default the length of the run

  double operator()(int64_t update, int64_t run_steps) const;
};

struct OneCycle {
  double min_lr = 0;
  double max_lr = 0;
  double rise_steps = 0;
  double fall_steps = 0;
  double rise_stairs = 0;  // 0 for a smooth ramp
  double fall_stairs = 0;
  double decay_steps = 0;  // 0 for no decay after the cycle
  double lr_decay = 0;
  double min_momentum = 0;
  double max_momentum = 0;
  double momentum_decay = 0;

  double learning_rate(int64_t update) const;
  std::pair<double, double> betas(int64_t update) const;
};

}  // namespace strain::config
