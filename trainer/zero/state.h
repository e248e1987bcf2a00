// What an engine remembers from step to step.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace strain {

// The fp32 arrays that each parameter has.
enum class State { kMaster, kMean, kVariance };

inline constexpr std::array kStates{State::kMaster, State::kMean, State::kVariance};

constexpr size_t index_of(State state) { return static_cast<size_t>(state); }

struct LossScaleState {
  double scale = 1;
  int64_t hysteresis_left = 0;
  int64_t clean_steps = 0;  // the steps since the last overflow
  int64_t overflows_in_a_row = 0;
  int64_t ranks = 1;  // the loss was multiplied by `scale` times this
};

struct EngineCounters {
  int64_t updates = 0;  // steps that were not skipped
  LossScaleState loss_scale;
};

}  // namespace strain
