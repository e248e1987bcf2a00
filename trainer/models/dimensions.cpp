#include "trainer/models/dimensions.h"

#include <algorithm>
#include <cmath>

#include "trainer/ops/dtype.h"
#include "trainer/ops/loss.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/product.h"

namespace strain {
namespace {

constexpr double kFp32Bytes = 4;

// An allocator holds this many bytes for each byte in use, as measured on the CPU and on a GPU.
constexpr double kAllocatorGaps = 1.06;

// `kept` is the bytes that are saved for the backward pass. `passing` is the peak of the temporary bytes on
// top of those.
struct Cost {
  double kept = 0;
  double passing = 0;

  Cost operator+(const Cost& next) const { return {kept + next.kept, std::max(passing, next.passing)}; }
  double peak() const { return kept + passing; }
};

// The number of tokens in a batch's source or target, and the length of its longest sequence.
struct Rows {
  double count = 0;
  double longest = 0;
};

double to_real(int64_t value) { return static_cast<double>(value); }
Rows rows_of(const BatchShape::Side& side) { return {to_real(side.tokens), to_real(side.longest)}; }

// Estimates the memory of each part of a pass.
class Costs {
 public:
  Costs(const Dimensions& model, const Workload& work)
      : model_(model),
        work_(work),
        on_gpu_(work.backend.on_gpu),
        training_(work.kind == PassKind::kTraining),
        sequences_(to_real(work.batch.sequences)),
        width_(to_real(model.width)),
        inner_(to_real(model.heads * model.head_width)),
        key_inner_(to_real(model.key_heads * model.head_width)),
        element_(to_real(element_bytes(work.precision))) {}

  // Returns the bytes that one block hands to the next.
  double output(Rows side) const { return tensor(side.count, width_); }

  // layer(), decoder_layer() and head() do not count their own output.
  Cost layer(Rows source) const {
    return self_attention(source) + Cost{output(source)} + feed_forward(source) + adapters(source, 1);
  }

  Cost decoder_layer(Rows source, Rows target) const {
    return self_attention(target) + Cost{2 * output(target)} + attention(target, source) +
           Cost{0, layer_product(source.count, width_, 2 * inner_)} + feed_forward(target) +
           adapters(target, 2) + Cost{drops_for_adapters() ? output(source) : 0};
  }

  Cost head(Rows side) const {
    const double labelled = side.count * model_.labelled_share, vocabulary = to_real(model_.vocabulary);
    const auto chunk_rows =
        training_ && !model_.adapters.trains_head ? ops::frozen_head_chunk_rows : ops::head_chunk_rows;
    const double rows = std::min(labelled, to_real(chunk_rows(model_.vocabulary, model_.width)));
    return {2 * tensor(labelled, width_), rows * vocabulary * element_ + product(rows, width_, vocabulary)};
  }

  // Counts the gradients that a layer's backward pass receives and hands on. With recomputation, the layer's
  // output also exists twice.
  double gradients(Rows side) const { return training_ ? (work_.recompute ? 4 : 3) * output(side) : 0; }

  // ATen needs the position bias as a dense matrix: one for the whole encoder or decoder, plus one for each
  // record if it must also mask padding. ATen returns a gradient for each record, and the sum of those
  // accumulates over the layers in fp32.
  Cost bias(Rows side, bool causal) const {
    const double one = bias_numel(side), masked = work_.batch.padded && !causal ? sequences_ : 0;
    const double kept = (1 + masked) * one * element_;
    // Making a matrix takes one more copy of it, and the shared one starts out in fp32.
    if (!training_) return {kept, one * std::max(masked * element_, element_ + kFp32Bytes)};
    // If the gradient is the largest tensor, long-lived tensors fragment its freed block, so the next
    // gradient needs a new block.
    const double largest = (model_.activation.gated ? 2 : 1) * side.longest * to_real(model_.hidden);
    const double copies = (one > largest ? 2 : 1) * sequences_ + 1;
    return {kept, one * (copies * element_ + kFp32Bytes)};
  }

  // Counts the backward pass of the block that makes the bias, with the matrices that are still kept. It runs
  // after the layers that use the bias have freed their tensors.
  double bias_backward(Rows side, bool causal) const {
    return training_ ? bias(side, causal).kept + bias_numel(side) * (2 * element_ + 4 * kFp32Bytes) : 0;
  }

  // Generation caches the source's keys and values for each decoder layer.
  Cost source_cache(Rows source) const {
    return {to_real(model_.decoder_layers) * tensor(source.count, 2 * inner_),
            work_.backend.pads_attention ? 2 * tensor(cells(source), inner_) : 0};
  }

  // Generation also caches the keys and values of every beam's tokens. Reordering the beams and padding
  // them for a GPU copy a layer's cache, and a cache that grows leaves gaps. The logits are read in fp32.
  Cost beam_cache() const {
    const double beams = sequences_ * to_real(work_.generation.beams);
    const double layer = tensor(beams * to_real(work_.generation.tokens), 2 * inner_);
    return {to_real(model_.decoder_layers) * layer,
            (3 + to_real(model_.decoder_layers) / 8) * layer +
                beams * to_real(model_.vocabulary) * (element_ + (on_gpu_ ? 0 : kFp32Bytes))};
  }

 private:
  // Returns a matrix's bytes. ATen's GPU allocator rounds large allocations up.
  double tensor(double rows, double columns) const {
    constexpr double kLargeBytes = 10 << 20, kRoundBytes = 2 << 20;
    const double bytes = rows * columns * element_;
    return on_gpu_ && bytes > kLargeBytes ? std::ceil(bytes / kRoundBytes) * kRoundBytes : bytes;
  }

  double bias_numel(Rows side) const {
    return on_gpu_ && model_.learned_bias ? to_real(model_.heads) * side.longest * side.longest : 0;
  }

  // Returns the number of rows that attention works on, including any padding.
  double cells(Rows side) const {
    return work_.backend.pads_attention ? sequences_ * side.longest : side.count;
  }

  // A GEMM's size decides whether it takes scratch memory, and the processor decides how much.
  double product(double rows, double in, double out) const {
    const bool is_large = ops::product_scratch_bytes(rows, in, out, scalar_type_of(work_.precision)) > 0;
    return is_large ? work_.backend.product_bytes : 0;
  }

  double layer_product(double rows, double in, double out) const {
    return product(rows, in, out) + (model_.dequantizes ? tensor(out, in) : 0);
  }

  // Counts the norm's result. In fp16, T5 also keeps the residual sum from before it is clamped.
  double sublayer(Rows side) const {
    return (model_.clamps_fp16 && work_.precision == DType::kFp16 ? 2 : 1) * output(side);
  }

  Cost attention(Rows queries, Rows keys) const {
    // Without flash attention, a GPU repeats shared keys for each head, and keeps the result both with and
    // without padding.
    const bool pads = work_.backend.pads_attention, has_padding = pads && work_.batch.padded;
    const double query_bytes = tensor(cells(queries), inner_);
    const double key_bytes = tensor(cells(keys), pads ? inner_ : key_inner_);
    const double unpadded = has_padding ? tensor(queries.count, inner_) : 0;
    const double normed = model_.copies_heads
                              ? tensor(queries.count, inner_) + tensor(keys.count, pads ? inner_ : key_inner_)
                              : 0;
    // ALiBi makes the heads eight columns wider, and the result is kept in both widths.
    const double widened = on_gpu_ && model_.alibi ? query_bytes * (1 + 32 / to_real(model_.head_width)) : 0;
    return {sublayer(queries) + 2 * query_bytes + unpadded + 2 * key_bytes + normed + widened,
            (has_padding ? 4 : 2) * (query_bytes + key_bytes)};
  }

  // Without flash attention, each layer keeps its sliding window as a dense mask, which it makes from int64
  // distances.
  Cost window_mask(Rows side) const {
    if (!work_.backend.pads_attention || model_.window == 0 || side.longest <= to_real(model_.window))
      return {};
    const double scores = side.longest * side.longest;
    return {scores * element_, scores * (sizeof(int64_t) + 3 * sizeof(bool))};
  }

  // In deterministic mode, flash attention's backward pass keeps a separate fp32 sum of the queries' gradient
  // for each of the GPU's multiprocessors. Each covers one head of one sequence, in whole tiles.
  double separate_sums(Rows side) const {
    constexpr double kMostMultiprocessors = 148, kTileRows = 128, kTileColumns = 32;
    if (!work_.deterministic || !training_ || !on_gpu_ || work_.backend.pads_attention) return 0;
    const double columns =
        std::ceil(to_real(model_.head_width + (model_.alibi ? 8 : 0)) / kTileColumns) * kTileColumns;
    return kMostMultiprocessors * (side.longest + kTileRows) * columns * kFp32Bytes;
  }

  Cost self_attention(Rows side) const {
    Cost cost = attention(side, side);
    cost.passing += separate_sums(side);
    return cost + window_mask(side) + Cost{0, layer_product(side.count, width_, inner_ + 2 * key_inner_)};
  }

  bool drops_for_adapters() const { return training_ && model_.adapters.has_dropout; }

  // An adapter keeps its narrow result. With dropout it keeps its dropped input, which is an extra tensor
  // only after attention, since a frozen matrix does not keep its own input.
  Cost adapters(Rows side, double attentions) const {
    return {tensor(side.count, to_real(model_.adapters.layer_ranks)) +
            (drops_for_adapters() ? attentions * tensor(side.count, inner_) : 0)};
  }

  // Only the activation's input is saved. The backward pass adds the gradients of that input and of the
  // activation's output.
  Cost feed_forward(Rows side) const {
    const double hidden = to_real(model_.hidden);
    const double bytes = tensor(side.count, hidden);
    const double inputs = model_.activation.gated ? 2 : 1;
    return {sublayer(side) + inputs * bytes,
            (training_ ? inputs + 1 : 1) * bytes + layer_product(side.count, width_, inputs * hidden)};
  }

  const Dimensions& model_;
  const Workload& work_;
  bool on_gpu_, training_;
  double sequences_, width_, inner_, key_inner_;
  double element_;  // the bytes of one element
};

}  // namespace

Backend backend_for(const Dimensions& model, DType precision, bool on_gpu) {
  const at::ScalarType type = scalar_type_of(precision);
  constexpr double kLargeSide = 1 << 16;
  if (!on_gpu) return {.product_bytes = ops::product_scratch_bytes(kLargeSide, kLargeSide, kLargeSide, type)};
  // Attention pads heads to a multiple of eight columns, and ALiBi adds eight.
  const int64_t head_width = (model.head_width + 7) / 8 * 8 + (model.alibi ? 8 : 0);
  return {.on_gpu = true, .pads_attention = model.learned_bias || !ops::flash_serves(type, head_width)};
}

double activation_bytes(const Dimensions& model, const Workload& work) {
  if (work.batch.sequences == 0) return 0;
  const Costs costs(model, work);
  const Rows source = rows_of(work.batch.source), target = rows_of(work.batch.target);

  // The encoder and the decoder each keep the outputs of their embedding, their layers and their final norm.
  const bool keeps_all = work.kind == PassKind::kTraining && !work.recompute;
  const auto stack = [&](int64_t layers, Rows side, const Cost& layer) {
    return Cost{to_real(layers + 2) * costs.output(side) + (keeps_all ? to_real(layers) * layer.kept : 0),
                (keeps_all ? layer.passing : layer.peak()) + costs.gradients(side)};
  };
  const Cost encoding = stack(model.layers, source, costs.layer(source));
  // The biases are too large to fit in the gaps between other tensors, so they come on top of everything
  // else.
  const double source_bias = costs.bias(source, model.causal).peak();
  if (work.kind == PassKind::kGenerating) {
    // The first pass runs the encoder and fills the source's cache. In later passes, the encoder's tensors
    // have been freed.
    const Cost cache = costs.source_cache(source);
    const double first = std::max(encoding.peak(), encoding.kept + cache.peak()) + source_bias;
    return std::max(first, (cache + costs.beam_cache()).peak()) * kAllocatorGaps;
  }
  const Cost decoding =
      model.decoder_layers == 0
          ? costs.head(source)
          : stack(model.decoder_layers, target, costs.decoder_layer(source, target)) + costs.head(target);
  const double in_layers = std::max(encoding.peak(), encoding.kept + decoding.peak()) + source_bias +
                           costs.bias(target, /*causal=*/true).peak();
  const double in_biases = std::max(
      costs.bias_backward(source, model.causal) + 2 * costs.output(source),
      encoding.kept + costs.bias(source, model.causal).kept + costs.bias_backward(target, /*causal=*/true));
  return std::max(in_layers, in_biases) * kAllocatorGaps;
}

}  // namespace strain
