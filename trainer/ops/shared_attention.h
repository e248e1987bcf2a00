// Attention over sequences whose rows several ranks share, as in DeepSpeed's Ulysses. The ranks trade their
// rows of all heads for all rows of some heads, attend as usual, and trade back.
#pragma once

#include "trainer/ops/attention.h"
#include "trainer/ops/head_share.h"
#include "trainer/ops/shared_rows.h"

namespace strain::ops {

// Like attention(), but the inputs, the dropout's keys and the result are those of this rank's rows. The
// shape has the whole sequences, and at least one head for each rank. There can be no bias.
at::Tensor shared_attention(AttentionInputs inputs, AttentionShape shape, const SharedRows& rows);

}  // namespace strain::ops
