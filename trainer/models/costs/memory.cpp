// The memory estimates of dimensions.h.
#include <span>

#include "trainer/models/dimensions.h"
#include "trainer/ops/attention_method.h"
#include "trainer/ops/loss.h"

namespace strain {
namespace {

// An allocator holds this many bytes for each byte in use, as measured on the CPU and on a GPU.
constexpr double kAllocatorGaps = 1.06;

PassSizes sizes_for(const Dimensions& model, const Workload& work, const BatchShape::Side& side) {
  const int ranks = work.activations.sequence_ranks;
  const auto rows = [&](const BatchShape::Side& of) {
    return TokenRows{to_real((of.tokens + ranks - 1) / ranks), to_real(of.longest)};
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

// By the time of a part's backward pass, the parts after it have let go of what they kept.
double recomputed_layer_peak(const Dimensions& model, const LayerCost& layer, const PassSizes& pass) {
  double kept = pass.per_token(to_real(model.adapters.layer_ranks)), peak = 0;
  for (const PartCost& part : layer) {
    const Footprint own = part.memory(pass);
    peak = std::max(peak, kept + own.peak());
    kept += own.kept;
  }
  // The values that the layer shares with later ones are computed again. Their gradient exists both as an
  // fp32 sum and in the pass's precision.
  const double shared = pass.trains() ? to_real(total_of(layer, &PartCost::shared_width)) : 0;
  return peak + pass.tokens.count * shared * (2 * pass.element_bytes() + kFp32Bytes);
}

// The layers of an encoder or a decoder. Those in `dropped` come first, and keep nothing but their input.
struct Stack {
  std::span<const LayerCost> dropped, kept;
  PassSizes pass;

  PassSizes dropping() const {
    PassSizes sizes = pass;
    sizes.keeps_layer = false;
    return sizes;
  }
  double offloaded_states() const {
    return pass.trains() && pass.work.activations.offload ? to_real(std::ssize(dropped)) : 0;
  }
};

Stack stack_of(const Dimensions& model, const Workload& work, bool of_target) {
  const std::span<const LayerCost> layers = of_target ? model.decoder_layers : model.layers;
  int64_t dropped = std::ssize(layers);
  if (work.kind == PassKind::kTraining) {
    const int64_t recomputed = std::min(work.activations.recomputed_layers, layer_count(model));
    const int64_t of_both = recomputed > 0 ? model.shared_inputs + recomputed : 0;
    dropped = std::clamp<int64_t>(of_both - (of_target ? std::ssize(model.layers) : 0), 0, dropped);
  }
  return {layers.first(dropped), layers.subspan(dropped),
          sizes_for(model, work, of_target ? work.batch.target : work.batch.source)};
}

// Each layer's input is kept in training, as are the inputs and the output of the final norm. A recomputed
// layer's backward pass comes when the layers that kept everything have let go of it.
Footprint stack_memory(const Dimensions& model, const Stack& stack) {
  const PassSizes& pass = stack.pass;
  const double output = pass.per_token(pass.width);
  const auto outputs_of = [&](const LayerCost& layer) {
    return Footprint{(pass.trains() ? output : 0) +
                     pass.per_token(to_real(total_of(layer, &PartCost::shared_width)))};
  };
  Footprint early{(2 - stack.offloaded_states()) * output}, late;
  for (const LayerCost& layer : stack.dropped)
    early = early + outputs_of(layer) + Footprint{0, recomputed_layer_peak(model, layer, stack.dropping())};
  for (const LayerCost& layer : stack.kept)
    late = late + outputs_of(layer) + layer_memory(model, layer, pass);
  Footprint total{early.kept + late.kept, std::max(late.passing, early.passing - late.kept)};
  // A layer's backward pass receives gradients and hands them on.
  if (pass.trains()) total.passing += 3 * output;
  return total;
}

// All of it is freed before the layers' backward pass.
Footprint head_memory(const Dimensions& model, const PassSizes& pass) {
  const double labelled = pass.tokens.count * model.labelled_share, vocabulary = to_real(model.vocabulary);
  const auto chunk_rows =
      pass.trains() && !model.adapters.trains_head ? ops::frozen_head_chunk_rows : ops::head_chunk_rows;
  const double rows = std::min(labelled, to_real(chunk_rows(model.vocabulary, model.width)));
  return {0, 2 * pass.tensor(labelled, pass.width) + rows * vocabulary * pass.element_bytes() +
                 pass.product(rows, pass.width, vocabulary)};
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

double bytes_for_exact_batch(const Dimensions& model, const Workload& work) {
  if (work.batch.sequences == 0) return 0;
  const PassSizes source = sizes_for(model, work, work.batch.source);
  const PassSizes target = sizes_for(model, work, work.batch.target);
  const Footprint encoding = stack_memory(model, stack_of(model, work, /*of_target=*/false));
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
          : stack_memory(model, stack_of(model, work, /*of_target=*/true)) + head_memory(model, target);
  const double in_layers = std::max(encoding.peak(), encoding.kept + decoding.peak()) +
                           (source_bias + bias.in_layers(target, /*causal=*/true)).peak();
  const double in_biases =
      std::max(bias.in_own_backward(source, /*causal=*/false) + 2 * source.per_token(source.width),
               encoding.kept + source_bias.kept + bias.in_own_backward(target, /*causal=*/true));
  return std::max(in_layers, in_biases) * kAllocatorGaps;
}

}  // namespace

int64_t layer_count(const Dimensions& model) {
  return std::ssize(model.layers) - model.shared_inputs + std::ssize(model.decoder_layers);
}

int64_t most_sequence_ranks(const Dimensions& model) {
  int64_t most = INT64_MAX;
  for (const LayerCost& layer : model.layers) {
    for (const PartCost& part : layer) most = std::min(most, part.most_sequence_ranks);
  }
  return most;
}

// A dense position bias can take more than the tiles of longer sequences do. The estimate of a batch must
// cover every smaller one, so it includes those with the longest dense bias.
double activation_bytes(const Dimensions& model, const Workload& work) {
  double bytes = bytes_for_exact_batch(model, work);
  if (model.position_bias.heads == 0 || !work.backend.on_gpu) return bytes;
  for (const auto side : {&BatchShape::source, &BatchShape::target}) {
    if ((work.batch.*side).longest <= ops::kLongestForDenseBias) continue;
    Workload shorter = work;
    BatchShape::Side& shortened = shorter.batch.*side;
    shortened.longest = ops::kLongestForDenseBias;
    shortened.tokens = std::min(shortened.tokens, work.batch.sequences * shortened.longest);
    bytes = std::max(bytes, activation_bytes(model, shorter));
  }
  return bytes;
}

double offloaded_bytes(const Dimensions& model, const Workload& work) {
  double bytes = 0;
  for (const bool of_target : {false, true}) {
    const Stack stack = stack_of(model, work, of_target);
    bytes += stack.offloaded_states() * stack.pass.per_token(stack.pass.width);
  }
  return bytes;
}

KeptStates kept_states(const Dimensions& model, const Workload& work, bool with_recomputed) {
  const auto count = [&](const Stack& stack) {
    if (!stack.pass.trains()) return 0.0;
    double all = 0, most = 0;
    for (const LayerCost& layer : stack.kept) all += layer_memory(model, layer, stack.pass).states;
    for (const LayerCost& layer : stack.dropped)
      most = std::max(most, layer_memory(model, layer, stack.dropping()).states);
    return to_real(std::ssize(stack.dropped) + std::ssize(stack.kept)) - stack.offloaded_states() +
           std::max(all, with_recomputed ? most : 0);
  };
  return {count(stack_of(model, work, /*of_target=*/false)),
          count(stack_of(model, work, /*of_target=*/true))};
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
