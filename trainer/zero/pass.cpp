#include "trainer/zero/pass.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/AutogradState.h>

namespace strain {
namespace {

// An output that several blocks read, such as the encoder's, sums its gradient in fp32.
void add_gradient(at::Tensor& sum, const at::Tensor& term) {
  if (term.defined()) sum = sum.defined() ? sum.to(at::kFloat).add_(term) : term;
}

}  // namespace

size_t next_unit(const Model& model, size_t block, int direction) {
  const size_t unit = model.blocks[block].unit;
  for (; block < model.blocks.size(); block += direction) {
    if (model.blocks[block].unit != unit) return model.blocks[block].unit;
  }
  return unit;
}

Pass::Pass(const Model& model, const Batch& batch, bool recompute)
    : model_(model), batch_(batch), recompute_(recompute), blocks_(model.blocks.size()) {
  // Handing each block to autograd's GPU thread and back would only add latency.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void Pass::forward(size_t block, Weights weights) {
  const at::AutoGradMode grad_mode(at::GradMode::is_enabled() && !is_recomputed(block));
  run(block, weights);
}

void Pass::backward(size_t block, Weights weights) {
  // Some blocks only give constants, such as the RoPE cosines and sines.
  if (!blocks_[block].gradient.defined() && blocks_[block].terms.losses.empty()) return;
  if (is_recomputed(block)) run(block, weights);
  const BlockState state = std::move(blocks_[block]);
  ops::run_backward(state.output, state.gradient, state.terms.losses);
  for (size_t i = 0; i < state.inputs.size(); ++i) {
    add_gradient(blocks_[model_.blocks[block].inputs[i]].gradient, state.inputs[i].grad());
  }
}

void Pass::run(size_t block, Weights weights) {
  BlockState& state = blocks_[block];
  state.inputs.clear();
  state.terms = {};
  for (const size_t input : model_.blocks[block].inputs) {
    const at::Tensor& earlier = blocks_[input].output;  // undefined if generation skipped that block
    state.inputs.push_back(earlier.defined() ? earlier.detach().requires_grad_(at::GradMode::is_enabled())
                                             : earlier);
  }
  state.output = model_.blocks[block].forward(batch_, weights, state.inputs, state.terms);
}

}  // namespace strain
