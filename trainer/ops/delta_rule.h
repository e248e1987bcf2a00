// The gated delta rule, the linear attention of Qwen3.5. Each head has a matrix S as its state, which is zero
// at the start of a sequence. With its query q and its key k scaled to length 1, each token does
//
//   S = decay S;   S += k transpose(beta (v - transpose(S) k));   output = transpose(S) q / sqrt(key width)
//
// docs/development/delta-rule.md derives the chunked form in which it is computed.
#pragma once

#include "trainer/kernels/delta_net.h"
#include "trainer/ops/sequences.h"
#include "trainer/ops/weight.h"

namespace strain::ops {

// The queries, keys and values are activation(causal_convolution(x)). The op takes x in their place, so that
// the backward pass can compute them again.
struct DeltaInputs {
  at::Tensor x;  // contiguous [rows, heads.input_columns()]
  Weight convolution;
  Activation activation;
  at::Tensor gates;  // contiguous fp32 [rows, 2 x value heads]: the logarithms of the decays, then the betas
};

// All that generation keeps of some sequences, whatever their length. Both tensors are contiguous.
struct DeltaState {
  at::Tensor matrices;  // fp32 [sequences, value heads, key width, value width]
  at::Tensor history;   // [sequences, taps - 1, heads.input_columns()]: the last rows of x
};

// Returns [rows, heads.value_columns()]. It saves x, the gates and a state for every few hundred tokens. The
// sequences must outlive the backward pass. If `final_state` is given, it is filled.
at::Tensor gated_delta_rule(const DeltaInputs& inputs, const DeltaHeads& heads, const Sequences& sequences,
                            const DeltaState* final_state = nullptr);

// The same for one more token of each sequence, outside autograd. It updates the state in place.
at::Tensor gated_delta_step(const DeltaInputs& inputs, const DeltaHeads& heads, const DeltaState& state);

}  // namespace strain::ops
