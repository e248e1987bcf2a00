#pragma once

#include "trainer/config/settings.h"

namespace strain {

// What the loss is multiplied by, so that fp16 gradients neither underflow nor overflow. It follows
// DeepSpeed's rule. In other precisions the scale is 1, and stays so.
class LossScaler {
 public:
  explicit LossScaler(const Settings& settings);

  double scale() const { return scale_; }

  // After each step. False once the run cannot recover: the scale would have to fall below its minimum, or it
  // is fixed and too many steps in a row have overflowed.
  bool update(bool overflowed);

 private:
  LossScaleSettings settings_;
  double scale_;
  int64_t hysteresis_left_;
  int64_t steps_ = 0;
  int64_t last_overflow_ = -1;
  int64_t overflows_in_a_row_ = 0;
};

}  // namespace strain
