#pragma once

#include "trainer/kernels/activation.h"

namespace strain {

// The gated activation of an expert. Its input is twice as wide as its output.
struct ExpertActivation {
  // Without a limit, the output is function(first half of the row) * second half.
  Activation::Function function = Activation::kSilu;
  // With one, it is gpt-oss's activation. Each pair of neighbours (gate, up) gives g * sigmoid(alpha * g) *
  // (u + 1), where g is the gate clamped from above and u is `up` clamped on both sides.
  float limit = 0, alpha = 1;

  constexpr bool is_clamped() const { return limit > 0; }
};

}  // namespace strain
