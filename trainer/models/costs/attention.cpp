#include "trainer/models/costs/attention.h"

#include <cmath>

#include "trainer/ops/attention_method.h"
#include "trainer/ops/head_share.h"

namespace strain {
namespace {

using ops::AttentionMethod;

double rounded_up(double count, double multiple) { return std::ceil(count / multiple) * multiple; }

// Attention pads heads to a multiple of eight columns, and ALiBi adds eight.
int64_t padded_head_width(const AttentionSizes& sizes) {
  return (sizes.head_width + 7) / 8 * 8 + (sizes.alibi ? 8 : 0);
}

TokenRows key_rows(const AttentionSizes& sizes, const PassSizes& pass) {
  return sizes.reads_source ? pass.source : pass.tokens;
}

// The memory of one call of ops::attention, which includes its queries, keys, values and result.
class AttentionMemory {
 public:
  AttentionMemory(const AttentionSizes& sizes, const PassSizes& pass)
      : sizes_(sizes),
        pass_(pass),
        heads_(to_real(sizes.heads)),
        head_width_(to_real(padded_head_width(sizes))),
        inner_(to_real(sizes.heads * sizes.head_width)),
        queries_(pass.per_token(inner_)),
        keys_(pass.tensor(key_rows(sizes, pass).count, to_real(sizes.key_heads * sizes.head_width))),
        repeated_(sizes.key_heads < sizes.heads ? 2 * queries_ : 0) {}

  Footprint total() const {
    if (!pass_.on_gpu()) return {2 * (queries_ + keys_), 2 * (queries_ + keys_), 1};
    const AttentionMethod method =
        ops::attention_method({.dtype = pass_.work.precision,
                               .head_width = padded_head_width(sizes_),
                               .on_gpu = true,
                               .has_flash = pass_.work.backend.has_flash,
                               .is_self_attention = !sizes_.reads_source,
                               .causal = sizes_.causal,
                               .has_window = sizes_.window > 0,
                               .has_bias = sizes_.learned_bias,
                               .has_soft_cap = sizes_.soft_cap,
                               .has_sinks = sizes_.sinks,
                               .drops = drops(),
                               .longest = static_cast<int64_t>(pass_.tokens.longest)});
    if (method == AttentionMethod::kPadded) return padded();
    const double passing = method == AttentionMethod::kFlash       ? flash()
                           : method == AttentionMethod::kEfficient ? efficient()
                                                                   : tiles();
    const double summed_rows =
        method == AttentionMethod::kEfficient ? cells(pass_.tokens) : pass_.tokens.count;
    return {2 * (queries_ + keys_) + widened(queries_) + summed_rows * heads_ * kFp32Bytes, passing, 1};
  }

 private:
  bool drops() const { return sizes_.drops && pass_.trains(); }
  double cells(TokenRows rows) const { return pass_.sequences() * rows.longest; }

  // ALiBi makes the heads eight columns wider, and the result is kept in both widths.
  double widened(double query_bytes) const {
    return sizes_.alibi ? query_bytes * (1 + 32 / to_real(sizes_.head_width)) : 0;
  }

  // Padded attention repeats shared keys for each head, and keeps the result both with and without padding.
  Footprint padded() const {
    const double queries = pass_.tensor(cells(pass_.tokens), inner_);
    const double both = queries + pass_.tensor(cells(key_rows(sizes_, pass_)), inner_);
    if (!pass_.work.batch.padded) return {2 * both + widened(queries), 2 * both, 1};
    return {2 * both + widened(queries) + queries_, 4 * both, 3};
  }

  // The rest return the temporary bytes of the other methods. Each backward pass holds the gradients of the
  // result, the queries, the keys and the values.

  // This one sums the queries' gradient in fp32, with a spare tile for each sequence, and finds shared keys'
  // gradients for each head. In deterministic mode it keeps enough copies of that sum to give each
  // multiprocessor one head of one sequence.
  double flash() const {
    constexpr double kMostMultiprocessors = 148, kTileRows = 128, kTileColumns = 32;
    if (!pass_.trains()) return 0;
    const double rows =
        heads_ * (pass_.tokens.count + pass_.sequences() * kTileRows) +
        (pass_.work.deterministic ? kMostMultiprocessors * (pass_.tokens.longest + kTileRows) : 0);
    return 2 * (queries_ + keys_) + repeated_ + rows * rounded_up(head_width_, kTileColumns) * kFp32Bytes;
  }

  // This one repeats shared keys in both passes, and sums the queries' gradient in fp32 as if the sequences
  // were padded. Wide heads in 16 bits have more fp32 sums: of the result, and of a tile of the keys' and the
  // values' gradients in each thread block.
  double efficient() const {
    constexpr double kTileSide = 64, kWidestInRegisters = 128, kUsualBlocks = 200;
    const bool has_more_sums = pass_.element_bytes() < kFp32Bytes && head_width_ > kWidestInRegisters;
    const double copies = sizes_.key_heads > 1 ? repeated_ : 0;
    if (!pass_.trains()) return copies + (has_more_sums ? 2 * queries_ : 0);
    const double all_heads = pass_.sequences() * heads_;
    const double rows = all_heads * rounded_up(pass_.tokens.longest, kTileSide) +
                        (has_more_sums ? std::max(kUsualBlocks, all_heads) * 2 * kTileSide : 0);
    return 4 * queries_ + copies + rows * rounded_up(head_width_, kTileSide) * kFp32Bytes;
  }

  // Tiles copy the keys and values, and sum their gradients in fp32. A tile's scores exist twice in fp32, or
  // in the backward pass of a soft cap or a bias three times, and once more as a GEMM's operand.
  double tiles() const {
    const double longest = pass_.tokens.longest, element = pass_.element_bytes();
    const double reach =
        sizes_.window > 0 ? std::min(longest, to_real(sizes_.window) * (sizes_.causal ? 1 : 2)) : longest;
    const double rows = std::min(pass_.tokens.count, to_real(ops::kAttentionTileRows));
    const double scores = heads_ * rows * std::min(pass_.tokens.count, reach + rows);
    if (!pass_.trains()) return 2 * keys_ + scores * 2 * kFp32Bytes;
    const double score_bytes = (sizes_.soft_cap || sizes_.learned_bias ? 3 : 2) * kFp32Bytes +
                               (element < kFp32Bytes ? element : 0) + (drops() ? 1 : 0);
    return 2 * queries_ + 2 * keys_ * (1 + kFp32Bytes / element) + scores * score_bytes;
  }

  const AttentionSizes& sizes_;
  const PassSizes& pass_;
  double heads_, head_width_, inner_;
  double queries_, keys_;  // the bytes of each, without padding
  double repeated_;        // the bytes of the keys and values for every head, or 0 if no head shares them
};

// With sequence parallelism a rank attends with some heads over all rows, and keeps the result in both forms.
// An exchange holds what it sends and what it receives, and sums the gradients of copied keys in fp32.
Footprint shared_attention_memory(const AttentionSizes& sizes, const PassSizes& pass) {
  const int ranks = pass.work.activations.sequence_ranks;
  AttentionSizes largest = sizes;
  largest.heads = largest.key_heads = 0;
  int64_t all_key_heads = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const ops::HeadShare share = ops::head_share(sizes.heads, sizes.heads / sizes.key_heads, rank, ranks);
    largest.heads = std::max(largest.heads, share.count);
    largest.key_heads = std::max(largest.key_heads, share.key_heads());
    all_key_heads += share.key_heads();
  }
  PassSizes all_rows = pass;
  all_rows.tokens.count = to_real(pass.work.batch.source.tokens);
  const auto of_heads = [&](int64_t heads) { return pass.per_token(to_real(heads * sizes.head_width)); };
  const double projections = of_heads(sizes.heads + 2 * sizes.key_heads),
               sent = of_heads(sizes.heads + 2 * all_key_heads);
  const double sums =
      pass.trains() && sent > projections ? projections * kFp32Bytes / pass.element_bytes() : 0;
  const Footprint core = AttentionMemory(largest, all_rows).total();
  // The result's second form is freed before attention's own backward pass.
  const double result = of_heads(sizes.heads);
  return {core.kept + result, std::max(core.passing - result, sent + std::max(projections, sums)),
          core.states + 1};
}

Footprint attention_memory(const AttentionSizes& sizes, const PassSizes& pass) {
  const double inner = to_real(sizes.heads * sizes.head_width);
  // An adapter keeps its dropped input. Only here is that an extra tensor, since a frozen matrix does not
  // keep its own input.
  const double dropped = !pass.has_adapter_dropout ? 0
                         : sizes.reads_source
                             ? pass.per_token(inner) + pass.tensor(pass.source.count, pass.width)
                             : pass.per_token(inner);
  const double projected = (sizes.reads_source ? 0 : inner) + to_real(2 * sizes.key_heads * sizes.head_width);
  const bool is_shared = pass.work.activations.sequence_ranks > 1;
  return (is_shared ? shared_attention_memory(sizes, pass) : AttentionMemory(sizes, pass).total()) +
         Footprint{dropped, pass.layer_product(key_rows(sizes, pass).count, pass.width, projected)};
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
                    },
                .most_sequence_ranks = sizes.heads};
  (sizes.reads_source ? cost.source_matrix_numel : cost.matrix_numel) += sizes.width * keys_values;
  (sizes.reads_source ? cost.source_cache_numel : cost.cache_numel) = keys_values;
  return cost;
}

}  // namespace strain
