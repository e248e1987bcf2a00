// What runs.jsonl records of a job: every flag and setting that shapes the run, under the flag's name.
#pragma once

#include <array>
#include <nlohmann/json.hpp>

#include "trainer/config/flags.h"

namespace strain {

// The values of --eval_strategy and --save_strategy, in the order of their enums.
inline constexpr std::array kStrategyNames{"no", "steps", "epoch", "best"};

template <class T>
nlohmann::ordered_json or_null(const std::optional<T>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

// The highest learning rate, and the first update that has it.
struct PeakRate {
  double rate = 0;
  int64_t update = 1;
};

PeakRate peak_of(const Schedule& schedule, int64_t total_steps);

// Returns the flags that name the model and the data, and that say how to read them.
nlohmann::ordered_json recorded_inputs(const TrainFlags& flags);

// Returns the settings that result from the other flags and the DeepSpeed configuration.
nlohmann::ordered_json recorded_settings(const TrainFlags& flags, const Settings& settings,
                                         int64_t total_steps);

}  // namespace strain
