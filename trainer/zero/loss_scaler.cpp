#include "trainer/zero/loss_scaler.h"

#include <algorithm>

namespace strain {
namespace {

// A bad batch passes; weights that have gone bad make every step fail.
constexpr int64_t kMostOverflowsInARow = 10;

}  // namespace

LossScaler::LossScaler(const Settings& settings)
    : settings_(settings.precision == DType::kFp16 ? settings.loss_scale
                                                   : LossScaleSettings{.initial = 1, .dynamic = false}),
      scale_(settings_.initial),
      hysteresis_left_(settings_.hysteresis) {}

bool LossScaler::update(bool overflowed) {
  overflows_in_a_row_ = overflowed ? overflows_in_a_row_ + 1 : 0;
  if (!settings_.dynamic) return overflows_in_a_row_ < kMostOverflowsInARow;

  const int64_t step = steps_++;
  if (!overflowed) {
    const int64_t clean_before = step - last_overflow_ - 1;
    const bool doubles = clean_before > 0 && clean_before % settings_.window == 0;
    if (doubles) scale_ *= 2;
    if (doubles || settings_.consecutive_hysteresis) hysteresis_left_ = settings_.hysteresis;
    return true;
  }
  last_overflow_ = step;
  if (hysteresis_left_ > 1) {
    --hysteresis_left_;
    return true;
  }
  if (scale_ <= settings_.minimum) return false;
  scale_ = std::max(scale_ / 2, settings_.minimum);
  return true;
}

}  // namespace strain
