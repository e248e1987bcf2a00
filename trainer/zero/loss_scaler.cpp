#include "trainer/zero/loss_scaler.h"

#include <algorithm>

namespace strain {
namespace {

// A bad batch spoils only one step, but bad weights make every step overflow.
constexpr int64_t kMostOverflowsInARow = 10;

}  // namespace

LossScaler::LossScaler(const Settings& settings, int ranks)
    : settings_(settings.precision == DType::kFp16 ? settings.loss_scale
                                                   : LossScaleSettings{.initial = 1, .dynamic = false}),
      state_{.scale = settings_.initial,
             .hysteresis_left = settings_.hysteresis,
             .ranks = settings.precision == DType::kFp16 ? ranks : 1} {}

void LossScaler::restore(const LossScaleState& state) {
  const int64_t ranks = state_.ranks;
  state_ = state;
  state_.ranks = ranks;
  if (state.ranks != ranks) {
    const double equivalent = state.scale * static_cast<double>(state.ranks) / static_cast<double>(ranks);
    state_.scale = std::max(equivalent, settings_.minimum);
  }
  if (!settings_.dynamic) state_.scale = settings_.initial;
}

bool LossScaler::update(bool overflowed) {
  auto& [scale, hysteresis_left, clean_steps, overflows_in_a_row, ranks] = state_;
  overflows_in_a_row = overflowed ? overflows_in_a_row + 1 : 0;
  if (!settings_.dynamic) return overflows_in_a_row < kMostOverflowsInARow;

  if (!overflowed) {
    const bool doubles = clean_steps > 0 && clean_steps % settings_.window == 0;
    if (doubles) scale *= 2;
    if (doubles || settings_.consecutive_hysteresis) hysteresis_left = settings_.hysteresis;
    ++clean_steps;
    return true;
  }
  clean_steps = 0;
  if (hysteresis_left > 1) {
    --hysteresis_left;
    return true;
  }
  if (scale <= settings_.minimum) return false;
  scale = std::max(scale / 2, settings_.minimum);
  return true;
}

bool ends_in_skipped_steps(const EngineCounters& counters, const Settings& settings) {
  const bool tries_scales =
      settings.precision == DType::kFp16 && settings.loss_scale.dynamic && counters.updates > 0;
  return counters.loss_scale.overflows_in_a_row >
         (tries_scales ? std::max<int64_t>(1, settings.loss_scale.hysteresis) : 0);
}

}  // namespace strain
