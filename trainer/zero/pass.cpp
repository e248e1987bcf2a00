#include "trainer/zero/pass.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/AutogradState.h>

#include <algorithm>

#include "trainer/models/batch.h"

namespace strain {
namespace {

// An output that several blocks read, such as the encoder's, sums its gradient in fp32.
void add_gradient(at::Tensor& sum, const at::Tensor& term) {
  if (term.defined()) sum = sum.defined() ? sum.to(at::kFloat).add_(term) : term;
}

// Linear layers find their weights' gradients whatever their input. Other ops are reached by autograd only
// through an input that requires a gradient.
bool trains_more_than_adapters(const UnitSpec& unit) {
  return std::ranges::any_of(
      unit.params, [](const ParamSpec& param) { return param.trains() && !param.is_lora_matrix(); });
}

// Returns the number of blocks up to the end of the model's first `layers` layers.
size_t blocks_through_layers(const Model& model, int64_t layers) {
  size_t count = 0;
  for (size_t block = 0; block < model.blocks.size() && layers > 0; ++block) {
    if (!model.blocks[block].is_layer) continue;
    count = block + 1;
    --layers;
  }
  return count;
}

}  // namespace

std::vector<size_t> units_to_fetch(const Model& model, size_t block, int direction) {
  std::vector<size_t> units{model.blocks[block].unit};
  for (; block < model.blocks.size(); block += direction) {
    const size_t unit = model.blocks[block].unit;
    if (std::ranges::find(units, unit) != units.end()) continue;
    units.push_back(unit);
    if (!model.units[unit].persistent) break;
  }
  return units;
}

Pass::Pass(const Model& model, const Batch& batch, int64_t recomputed_layers, ActivationOffload* offload)
    : model_(model),
      batch_(batch),
      recomputed_blocks_(blocks_through_layers(model, recomputed_layers)),
      offload_(offload),
      blocks_(model.blocks.size()) {
  // Handing each block to autograd's GPU thread and back would only add latency.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  for (size_t block = 0; block < blocks_.size(); ++block) {
    for (const size_t input : model.blocks[block].inputs) {
      ++blocks_[input].reader_count;
      blocks_[input].last_reader = block;
    }
  }
}

void Pass::forward(size_t block, Weights weights) {
  const bool has_backward = at::GradMode::is_enabled();
  const at::AutoGradMode grad_mode(has_backward && !is_recomputed(block));
  run(block, weights, /*is_repeat=*/false);
  if (at::GradMode::is_enabled()) return;
  blocks_[block].inputs.clear();
  for (const size_t input : model_.blocks[block].inputs) {
    if (is_offloaded(input)) offload_->finish(input);
    if (is_offloaded(input) || (!has_backward && blocks_[input].last_reader == block))
      blocks_[input].output.reset();
  }
  if (is_offloaded(block)) offload_->start_saving(block, blocks_[block].output);
}

void Pass::backward(size_t block, Weights weights) {
  // Some blocks only give constants, such as the RoPE cosines and sines or a frozen embedding.
  if (!blocks_[block].needs_gradient) return;
  if (!blocks_[block].gradient.defined() && blocks_[block].terms.losses.empty()) return;
  load_inputs(block);
  if (is_recomputed(block)) run(block, weights, /*is_repeat=*/true);
  const BlockState state = std::move(blocks_[block]);
  ops::run_backward(state.output, state.gradient, state.terms.losses);
  for (size_t i = 0; i < state.inputs.size(); ++i) {
    BlockState& earlier = blocks_[model_.blocks[block].inputs[i]];
    if (earlier.needs_gradient) add_gradient(earlier.gradient, state.inputs[i].grad());
  }
}

// Only hidden states that a single recomputed layer reads are offloaded.
bool Pass::is_offloaded(size_t block) const {
  const BlockState& state = blocks_[block];
  if (offload_ == nullptr || state.reader_count != 1 || !is_recomputed(state.last_reader)) return false;
  const Block& reader = model_.blocks[state.last_reader];
  return reader.is_layer && reader.inputs.front() == block;
}

// The input of the block before this one arrives while this one computes.
void Pass::load_inputs(size_t block) {
  for (const size_t input : model_.blocks[block].inputs) {
    if (!is_offloaded(input)) continue;
    offload_->start_loading(input);
    blocks_[input].output = offload_->finish(input);
  }
  if (block == 0 || !blocks_[block - 1].needs_gradient) return;
  for (const size_t input : model_.blocks[block - 1].inputs) {
    if (is_offloaded(input)) offload_->start_loading(input);
  }
}

void Pass::run(size_t block, Weights weights, bool is_repeat) {
  BlockState& state = blocks_[block];
  state.output.reset();
  state.terms = {};
  const Block& current = model_.blocks[block];
  const bool tracks_all = trains_more_than_adapters(model_.units[current.unit]);
  for (const size_t input : current.inputs) {
    const BlockState& earlier = blocks_[input];  // its output is undefined if generation skipped it
    const bool is_tracked = at::GradMode::is_enabled() && (tracks_all || earlier.needs_gradient);
    state.inputs.push_back(earlier.output.defined() ? earlier.output.detach().requires_grad_(is_tracked)
                                                    : earlier.output);
    state.needs_gradient = state.needs_gradient || earlier.needs_gradient;
  }
  const Tokens& tokens =
      batch_.target && block >= model_.first_decoding_block ? *batch_.target : batch_.source;
  WeightUse use{block, &tokens.dropout_keys, &batch_.source.dropout_keys};
  state.output = current.forward({batch_, state.terms, is_repeat}, weights.used_in(use), state.inputs);
  state.needs_gradient = state.needs_gradient || use.trains;
  // This frees whatever the block has saved for a backward pass that will not come.
  if (!state.needs_gradient && state.output.defined()) state.output = state.output.detach();
}

}  // namespace strain
