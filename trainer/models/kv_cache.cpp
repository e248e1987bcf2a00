#include "trainer/models/kv_cache.h"

namespace strain {

at::Tensor KvCache::gated_delta_rule(size_t block, const ops::DeltaInputs& inputs, const DeltaHeads& heads,
                                     const Sequences& sequences) {
  ops::DeltaState& all = delta_states[block];
  if (!all.matrices.defined()) {
    const int64_t taps = inputs.convolution.value.size(2);
    all = {inputs.gates.new_empty({most_hypotheses, heads.value_heads, heads.key_width, heads.value_width}),
           inputs.x.new_empty({most_hypotheses, taps - 1, heads.input_columns()})};
  }
  const ops::DeltaState own{all.matrices.narrow(0, first_hypothesis, sequences.count()),
                            all.history.narrow(0, first_hypothesis, sequences.count())};
  return keys ? ops::gated_delta_step(inputs, heads, own)
              : ops::gated_delta_rule(inputs, heads, sequences, &own);
}

}  // namespace strain
