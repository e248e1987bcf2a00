#include "trainer/models/costs/attention.h"

#include <cmath>

namespace strain {
namespace {

// Attention pads heads to a multiple of eight columns, and ALiBi adds eight.
int64_t padded_head_width(const AttentionSizes& sizes) {
  return (sizes.head_width + 7) / 8 * 8 + (sizes.alibi ? 8 : 0);
}

// Without flash attention, a GPU pads all sequences to the longest.
bool pads_sequences(const AttentionSizes& sizes, const PassSizes& pass) {
  return pass.on_gpu() && (sizes.learned_bias || sizes.reads_source ||
                           padded_head_width(sizes) > pass.work.backend.widest_flash_head);
}

// Without flash attention, each layer keeps its sliding window as a dense mask, which it makes from int64
// distances.
Footprint window_mask(const AttentionSizes& sizes, const PassSizes& pass) {
  const double longest = pass.tokens.longest;
  if (!pads_sequences(sizes, pass) || sizes.window == 0 || longest <= to_real(sizes.window)) return {};
  return {longest * longest * pass.element_bytes(), longest * longest * (sizeof(int64_t) + 3 * sizeof(bool))};
}

// In deterministic mode, flash attention's backward pass keeps a separate fp32 sum of the queries' gradient
// for each of the GPU's multiprocessors. Each covers one head of one sequence, in whole tiles.
double separate_sums(const AttentionSizes& sizes, const PassSizes& pass) {
  constexpr double kMostMultiprocessors = 148, kTileRows = 128, kTileColumns = 32;
  if (!pass.work.deterministic || !pass.trains() || !pass.on_gpu() || pads_sequences(sizes, pass)) return 0;
  const double columns = std::ceil(to_real(padded_head_width(sizes)) / kTileColumns) * kTileColumns;
  return kMostMultiprocessors * (pass.tokens.longest + kTileRows) * columns * kFp32Bytes;
}

Footprint attention_memory(const AttentionSizes& sizes, const PassSizes& pass) {
  const double inner = to_real(sizes.heads * sizes.head_width);
  const double key_inner = to_real(sizes.key_heads * sizes.head_width);
  const TokenRows keys = sizes.reads_source ? pass.source : pass.tokens;
  // When a GPU pads, it repeats shared keys for each head, and keeps the result both with and without
  // padding.
  const bool pads = pads_sequences(sizes, pass), has_padding = pads && pass.work.batch.padded;
  const auto cells = [&](TokenRows rows) { return pads ? pass.sequences() * rows.longest : rows.count; };
  const double query_bytes = pass.tensor(cells(pass.tokens), inner);
  const double key_bytes = pass.tensor(cells(keys), pads ? inner : key_inner);
  const double unpadded = has_padding ? pass.per_token(inner) : 0;
  // ALiBi makes the heads eight columns wider, and the result is kept in both widths.
  const double widened =
      pass.on_gpu() && sizes.alibi ? query_bytes * (1 + 32 / to_real(sizes.head_width)) : 0;
  // An adapter keeps its dropped input. Only here is that an extra tensor, since a frozen matrix does not
  // keep its own input.
  const double dropped = !pass.has_adapter_dropout ? 0
                         : sizes.reads_source ? pass.per_token(inner) + pass.tensor(keys.count, pass.width)
                                              : pass.per_token(inner);
  const double projected = (sizes.reads_source ? 0 : inner) + 2 * key_inner;
  return Footprint{2 * query_bytes + unpadded + 2 * key_bytes + widened + dropped,
                   (has_padding ? 4 : 2) * (query_bytes + key_bytes) + separate_sums(sizes, pass),
                   has_padding ? 3.0 : 1.0} +
         window_mask(sizes, pass) + Footprint{0, pass.layer_product(keys.count, pass.width, projected)};
}

// Returns the number of pairs of a query and a key that it sees.
double visible_pairs(const AttentionSizes& sizes, double length, double source_length) {
  if (sizes.reads_source) return length * source_length;
  const double beyond = sizes.window > 0 ? std::max(0.0, length - to_real(sizes.window)) : 0;
  return (length * length - beyond * beyond) / (sizes.causal ? 2 : 1);
}

}  // namespace

PartCost attention_cost(const AttentionSizes& sizes) {
  const int64_t inner = sizes.heads * sizes.head_width, keys_values = 2 * sizes.key_heads * sizes.head_width;
  PartCost cost{.memory = [sizes](const PassSizes& pass) { return attention_memory(sizes, pass); },
                .matrix_numel = 2 * sizes.width * inner,
                .other_products =
                    [sizes, inner](double length, double source_length) {
                      return 2 * to_real(inner) * visible_pairs(sizes, length, source_length);
                    }};
  (sizes.reads_source ? cost.source_matrix_numel : cost.matrix_numel) += sizes.width * keys_values;
  (sizes.reads_source ? cost.source_cache_numel : cost.cache_numel) = keys_values;
  return cost;
}

}  // namespace strain
