#include "trainer/config/schedules.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace strain::config {
namespace {

// Returns a factor that falls from 1 to 0 as `done` goes from 0 to `length`.
double decay_factor(Decay decay, int64_t done, int64_t length) {
  if (decay == Decay::kNone) return 1;
  const double progress =
      std::min(1.0, static_cast<double>(done) / static_cast<double>(std::max<int64_t>(1, length)));
  return decay == Decay::kLinear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
}

// Returns a factor that rises from 0 to 1 and falls back during the cycle, and is 0 after it.
double cycle_factor(const OneCycle& cycle, int64_t update) {
  const auto done = static_cast<double>(update - 1);
  const double left = cycle.rise_steps + cycle.fall_steps - done;
  if (left <= 0) return 0;
  const auto ramp = [](double position, double length, double stairs) {
    return stairs > 0 ? std::floor(position * stairs / length) / stairs : position / length;
  };
  return done <= cycle.rise_steps ? ramp(done, cycle.rise_steps, cycle.rise_stairs)
                                  : ramp(left, cycle.fall_steps, cycle.fall_stairs);
}

// Returns how many decay intervals have passed since the end of the cycle.
double intervals_after(const OneCycle& cycle, int64_t update) {
  const double past = static_cast<double>(update - 1) - cycle.rise_steps - cycle.fall_steps;
  return past > 0 && cycle.decay_steps > 0 ? past / cycle.decay_steps : 0;
}

}  // namespace

int64_t Warmup::length(int64_t total_steps) const {
  return steps > 0 ? steps : static_cast<int64_t>(std::ceil(static_cast<double>(total_steps) * fraction));
}

Schedule transformers_schedule(double peak, Warmup warmup, Decay decay) {
  return [=](int64_t update, int64_t total_steps) {
    const int64_t done = update - 1;
    const int64_t length = warmup.length(total_steps);
    if (done < length) return peak * (static_cast<double>(done) / static_cast<double>(length));
    return peak * decay_factor(decay, done - length, total_steps - length);
  };
}

Schedule cosine_schedule(double peak, Warmup warmup, double floor, double cycles) {
  return
      [=, rising = transformers_schedule(peak, warmup, Decay::kNone)](int64_t update, int64_t total_steps) {
        const int64_t length = warmup.length(total_steps), done = update - 1 - length;
        if (done < 0) return rising(update, total_steps);
        const double progress =
            static_cast<double>(done) / static_cast<double>(std::max<int64_t>(1, total_steps - length));
        return floor + (peak - floor) * (1 + std::cos(2 * std::numbers::pi * cycles * progress)) / 2;
      };
}

double DeepSpeedWarmup::operator()(int64_t update, int64_t run_steps) const {
  // DeepSpeed advances its counter from -1 after each update, so the first two updates fraction a rate.
  const int64_t done = std::max<int64_t>(0, update - 2);
  const int64_t length = std::max<int64_t>(2, warmup.length(run_steps));
  if (done < length) {
    const double progress = logarithmic ? std::log(done + 1) / std::log(length)
                                        : static_cast<double>(done) / static_cast<double>(length);
    return start + (peak - start) * progress;
  }
  const int64_t decay_steps = total_steps.value_or(run_steps) - length;
  if (decay == Decay::kLinear && decay_steps <= 0) return end;
  const int64_t head_start = decay == Decay::kCosine ? 1 : 0;
  return end + (peak - end) * decay_factor(decay, done - length + head_start, decay_steps);
}

double OneCycle::learning_rate(int64_t update) const {
  return (min_lr + (max_lr - min_lr) * cycle_factor(*this, update)) /
         (1 + lr_decay * intervals_after(*this, update));
}

std::pair<double, double> OneCycle::betas(int64_t update) const {
  constexpr double kBeta2 = 0.99;
  constexpr double kMaxBeta1 = 0.9999;  // At 1, Adam's bias correction would divide by zero.
  const double cycled = max_momentum - (max_momentum - min_momentum) * cycle_factor(*this, update);
  const double grown = cycled * (1 + momentum_decay * intervals_after(*this, update));
  return {std::min(grown, std::max(cycled, kMaxBeta1)), kBeta2};
}

}  // namespace strain::config
