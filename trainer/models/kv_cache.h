#pragma once

#include <map>
#include <optional>

#include "trainer/ops/cached_attention.h"
#include "trainer/ops/delta_rule.h"

namespace strain {

// What generation keeps from one forward pass for the next. A Continuation says where things go, and each
// block's Scope writes and reads them.
struct KvCache {
  // Each block's keys and values, with one row for each token. A block allocates its own in its first pass.
  std::map<size_t, at::Tensor> self_attention, cross_attention;
  int64_t rows = 0;     // the rows of each tensor for self-attention, used or not
  at::Tensor new_rows;  // the row for each of this pass's tokens

  // These are unset in a pass over prompts, which attends only to its own tokens.
  std::optional<ops::CachedKeys> keys;     // the sequences so far, including this pass's tokens
  std::optional<ops::CachedKeys> sources;  // an encoder-decoder's sources
  std::optional<Sequences> by_source;      // this pass's rows, grouped by their source

  // Each block's state of linear attention, with one entry for each of the most hypotheses that there may be.
  std::map<size_t, ops::DeltaState> delta_states;
  int64_t most_hypotheses = 0;
  int64_t first_hypothesis = 0;  // this pass's hypotheses are consecutive from this one on

  // Runs a block's gated delta rule, which starts the states of prompts or advances those of earlier passes.
  at::Tensor gated_delta_rule(size_t block, const ops::DeltaInputs& inputs, const DeltaHeads& heads,
                              const Sequences& sequences);
};

}  // namespace strain
