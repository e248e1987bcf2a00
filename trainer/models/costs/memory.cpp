// The memory estimates of dimensions.h.
#include "trainer/models/dimensions.h"
#include "trainer/ops/loss.h"

namespace strain {
namespace {

// An allocator holds this many bytes for each byte in use, as measured on the CPU and on a GPU.
constexpr double kAllocatorGaps = 1.06;

PassSizes sizes_for(const Dimensions& model, const Workload& work, const BatchShape::Side& side) {
  const auto rows = [](const BatchShape::Side& of) {
    return TokenRows{to_real(of.tokens), to_real(of.longest)};
  };
  return {.work = work,
          .tokens = rows(side),
          .source = rows(work.batch.source),
          .width = to_real(model.width),
          .dequantizes = model.dequantizes,
          .has_adapter_dropout = work.kind == PassKind::kTraining && model.adapters.has_dropout,
          .trains_matrices = work.kind == PassKind::kTraining && model.adapters.trained_share > 0};
}

int64_t total_of(const LayerCost& layer, int64_t PartCost::*field) {
  int64_t total = 0;
  for (const PartCost& part : layer) total += part.*field;
  return total;
}

// Does not count the layer's output. An adapter keeps its narrow result.
Footprint layer_memory(const Dimensions& model, const LayerCost& layer, const PassSizes& pass) {
  Footprint total{pass.per_token(to_real(model.adapters.layer_ranks))};
  for (const PartCost& part : layer) total = total + part.memory(pass);
  return total;
}

bool keeps_all(const Workload& work) { return work.kind == PassKind::kTraining && !work.recompute; }

// An encoder or a decoder keeps the outputs of its embedding, its layers and its final norm.
Footprint stack_memory(const Dimensions& model, const std::vector<LayerCost>& layers, const PassSizes& pass) {
  const double output = pass.per_token(pass.width);
  Footprint total{2 * output};
  for (const LayerCost& layer : layers) {
    const Footprint inside = layer_memory(model, layer, pass);
    const double shared = pass.per_token(to_real(total_of(layer, &PartCost::shared_width)));
    total =
        total + Footprint{output + shared} + (keeps_all(pass.work) ? inside : Footprint{0, inside.peak()});
  }
  // A layer's backward pass receives gradients and hands them on. With recomputation, the layer's output also
  // exists twice.
  if (pass.trains()) total.passing += (pass.work.recompute ? 4 : 3) * output;
  return total;
}

Footprint head_memory(const Dimensions& model, const PassSizes& pass) {
  const double labelled = pass.tokens.count * model.labelled_share, vocabulary = to_real(model.vocabulary);
  const auto chunk_rows =
      pass.trains() && !model.adapters.trains_head ? ops::frozen_head_chunk_rows : ops::head_chunk_rows;
  const double rows = std::min(labelled, to_real(chunk_rows(model.vocabulary, model.width)));
  return {2 * pass.tensor(labelled, pass.width),
          rows * vocabulary * pass.element_bytes() + pass.product(rows, pass.width, vocabulary)};
}

// Generation caches the source's keys and values for each decoder layer. A GPU pads one layer's at a time.
Footprint source_cache_memory(const Dimensions& model, const PassSizes& source) {
  Footprint total;
  for (const LayerCost& layer : model.decoder_layers) {
    const double columns = to_real(total_of(layer, &PartCost::source_cache_numel));
    const double padded = source.tensor(source.sequences() * source.tokens.longest, columns);
    total = total + Footprint{source.per_token(columns), source.on_gpu() ? padded : 0};
  }
  return total;
}

// Generation also caches the keys and values of every beam's tokens. Reordering the beams and padding them
// for a GPU copy a layer's cache, and a cache that grows leaves gaps. The logits are read in fp32.
Footprint beam_cache_memory(const Dimensions& model, const PassSizes& pass) {
  const double beams = pass.sequences() * to_real(pass.work.generation.beams);
  Footprint total;
  for (const LayerCost& layer : model.decoder_layers) {
    const double bytes = pass.tensor(beams * to_real(pass.work.generation.tokens),
                                     to_real(total_of(layer, &PartCost::cache_numel)));
    total = total + Footprint{bytes, 3 * bytes};
  }
  total.passing += total.kept / 8 + beams * to_real(model.vocabulary) *
                                        (pass.element_bytes() + (pass.on_gpu() ? 0 : kFp32Bytes));
  return total;
}

}  // namespace

double activation_bytes(const Dimensions& model, const Workload& work) {
  if (work.batch.sequences == 0) return 0;
  const PassSizes source = sizes_for(model, work, work.batch.source);
  const PassSizes target = sizes_for(model, work, work.batch.target);
  const Footprint encoding = stack_memory(model, model.layers, source);
  // The biases are too large to fit in the gaps between other tensors, so they come on top of everything
  // else.
  const PositionBiasCost& bias = model.position_bias;
  const Footprint source_bias = bias.in_layers(source, /*causal=*/false);
  if (work.kind == PassKind::kGenerating) {
    // The first pass runs the encoder and fills the source's cache. In later passes, the encoder's tensors
    // have been freed.
    const Footprint cache = source_cache_memory(model, source);
    const double first = std::max(encoding.peak(), encoding.kept + cache.peak()) + source_bias.peak();
    return std::max(first, (cache + beam_cache_memory(model, source)).peak()) * kAllocatorGaps;
  }
  const Footprint decoding =
      model.decoder_layers.empty()
          ? head_memory(model, source)
          : stack_memory(model, model.decoder_layers, target) + head_memory(model, target);
  const double in_layers = std::max(encoding.peak(), encoding.kept + decoding.peak()) + source_bias.peak() +
                           bias.in_layers(target, /*causal=*/true).peak();
  const double in_biases =
      std::max(bias.in_own_backward(source, /*causal=*/false) + 2 * source.per_token(source.width),
               encoding.kept + source_bias.kept + bias.in_own_backward(target, /*causal=*/true));
  return std::max(in_layers, in_biases) * kAllocatorGaps;
}

KeptStates kept_states(const Dimensions& model, const Workload& work, bool with_recomputed) {
  const auto count = [&](const std::vector<LayerCost>& layers, const BatchShape::Side& side) {
    double all = 0, most = 0;
    for (const LayerCost& layer : layers) {
      const double inside = layer_memory(model, layer, sizes_for(model, work, side)).states;
      all += inside;
      most = std::max(most, inside);
    }
    const bool recomputes = with_recomputed && work.kind == PassKind::kTraining;
    return to_real(std::ssize(layers)) + (keeps_all(work) ? all : recomputes ? most : 0);
  };
  return {count(model.layers, work.batch.source), count(model.decoder_layers, work.batch.target)};
}

int64_t cache_bytes(const Dimensions& model, int64_t element_bytes, int64_t beams, int64_t tokens,
                    int64_t source_length) {
  int64_t bytes = 0;
  for (const LayerCost& layer : model.decoder_layers.empty() ? model.layers : model.decoder_layers) {
    bytes += element_bytes * (beams * tokens * total_of(layer, &PartCost::cache_numel) +
                              source_length * total_of(layer, &PartCost::source_cache_numel)) +
             beams * total_of(layer, &PartCost::state_bytes);
  }
  return bytes;
}

}  // namespace strain
