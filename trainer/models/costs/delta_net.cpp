#include "trainer/models/costs/delta_net.h"

#include <cmath>

#include "trainer/kernels/cpu/delta_rule.h"
#include "trainer/ops/delta_slabs.h"

namespace strain {
namespace {

double state_numel(const DeltaHeads& heads) { return to_real(heads.key_width * heads.value_columns()); }

// Returns the peak of what a GPU holds for one slab of chunks. The batch's shape does not say where its
// sequences end, so this takes the most chunks that they can have.
double slab_bytes(const DeltaHeads& heads, const PassSizes& pass) {
  const double cells = kDeltaChunkRows, keys = to_real(heads.key_width), values = to_real(heads.value_width);
  const double chunks = std::min({(pass.tokens.count + pass.sequences() * (cells - 1)) / cells,
                                  pass.sequences() * std::ceil(pass.tokens.longest / cells),
                                  to_real(ops::delta_slab_chunks(heads))});
  const double both_passes = cells * (2 * keys + 4 * values + 4 * cells) + keys * (keys + 2 * values);
  const double tile = both_passes + (pass.trains() ? keys * values : cells * values / 2);
  return chunks * to_real(heads.value_heads) * tile * kFp32Bytes;
}

Footprint delta_net_memory(const DeltaHeads& heads, const PassSizes& pass) {
  const double input = pass.per_token(to_real(heads.input_columns()));
  const double output = pass.per_token(to_real(heads.value_columns()));
  const double slab = pass.on_gpu() ? slab_bytes(heads, pass) : 0;
  const double product = pass.layer_product(pass.tokens.count, pass.width, to_real(heads.input_columns()));
  if (!pass.trains()) return {0, std::max({3 * input + output, 2 * input + output + slab, input + product})};

  // The part keeps the convolution's input, the rule's output, and both halves of the gated activation. The
  // gates and the norm keep a few numbers for each head, and the CPU's kernel a state for each segment. Each
  // of three adapters keeps its own dropped input, in place of the one that they share.
  const double small = pass.tokens.count * 6 * to_real(heads.value_heads) +
                       (pass.on_gpu() ? 0 : pass.tokens.count / cpu::kDeltaSegmentRows * state_numel(heads));
  const double dropped = pass.has_adapter_dropout ? 2 * pass.per_token(pass.width) : 0;
  // The rule's backward pass recomputes the convolution and its activation, and adds their gradients. By then
  // the three outputs that were kept have given way to one gradient.
  const double in_rule = std::max(3 * input + slab, 4 * input) - 2 * output;
  return {input + 3 * output + small * kFp32Bytes + dropped, std::max(in_rule, 3 * output + product)};
}

}  // namespace

PartCost delta_net_cost(int64_t width, const DeltaHeads& heads, int64_t taps) {
  // Each token reads the state with its key and with its query, and writes to it once. The chunked form's
  // extra products are not counted, since they are a means and not the model's work.
  const double per_token = 3 * state_numel(heads) + to_real(taps * heads.input_columns());
  return {.memory = [heads](const PassSizes& pass) { return delta_net_memory(heads, pass); },
          .matrix_numel = width * (heads.input_columns() + 2 * heads.value_columns() + 2 * heads.value_heads),
          .other_products = [per_token](double length, double) { return length * per_token; },
          .state_bytes = static_cast<int64_t>(
              kFp32Bytes * (state_numel(heads) + to_real((taps - 1) * heads.input_columns()))),
          .most_sequence_ranks = 1};
}

}  // namespace strain
