// The gated delta rule on the CPU. A thread takes one head of one sequence through all of its chunks, so the
// state and all that is computed from a chunk stay in the CPU cache.
#pragma once

#include <span>

#include "trainer/kernels/delta_net.h"

namespace strain::cpu {

// The forward pass saves a sequence's state after each segment of this many tokens. The backward pass
// recomputes one segment at a time from those.
inline constexpr int64_t kDeltaSegmentRows = 512;

// The arrays are laid out as in DeltaStep.
struct DeltaRule {
  DeltaHeads heads;
  DType dtype;
  std::span<const int64_t> starts;  // each sequence's first row, followed by the number of rows
  const void* input;
  const float* gates;
  float* saved_states;  // rows / kDeltaSegmentRows states; null if there will be no backward pass
};

struct DeltaRuleGradients {
  const void* output;
  void* input;
  float* gates;
};

// `final_states` gets a state for each sequence, unless it is null.
void delta_rule(const DeltaRule& rule, void* output, float* final_states);
void delta_rule_backward(const DeltaRule& rule, const DeltaRuleGradients& gradients);

void run(const DeltaStep& k);

}  // namespace strain::cpu
