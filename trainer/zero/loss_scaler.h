#pragma once

#include "trainer/config/settings.h"
#include "trainer/zero/state.h"

namespace strain {

// Chooses the factor by which the loss is multiplied, so that fp16 gradients neither underflow nor overflow.
// It follows DeepSpeed's rule. In other precisions the scale is always 1.
//
// DeepSpeed scales each rank's own mean loss, and then averages the ranks' gradients. Our ranks' losses add
// up to the mean of the global batch, so in fp16 they are also multiplied by the number of ranks, and the
// gradients are averaged. The gradients of the activations are then as large as DeepSpeed's.
class LossScaler {
 public:
  explicit LossScaler(const Settings& settings, int ranks = 1);

  // The reduced gradient is this many times the true one.
  double scale() const { return state_.scale; }

  // Returns the factor by which each rank multiplies its part of the loss.
  double loss_factor() const { return state_.scale * static_cast<double>(state_.ranks); }

  const LossScaleState& state() const { return state_; }

  // A dynamic scale is converted to the current number of ranks, so that loss_factor() stays as it was. A
  // fixed scale comes from the configuration instead.
  void restore(const LossScaleState& state);

  // Call this after each step. It returns false once the run cannot recover: either the scale would have to
  // fall below its minimum, or it is fixed and too many steps in a row have overflowed.
  bool update(bool overflowed);

 private:
  LossScaleSettings settings_;
  LossScaleState state_;
};

// Returns whether the latest steps were skipped. It ignores the few skips after a dynamic loss scale has
// tried a higher value, since every healthy fp16 run has those.
bool ends_in_skipped_steps(const EngineCounters& counters, const Settings& settings);

}  // namespace strain
