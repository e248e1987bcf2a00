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
    : model_(model), batch_(batch), recompute_(recompute), stops_(model.blocks.size()) {
  // Handing each block to autograd's GPU thread and back would only add latency.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void Pass::forward(size_t block, Weights weights) {
  const bool deferred = recompute_ && block + 1 < stops_.size();
  const at::AutoGradMode grad_mode(at::GradMode::is_enabled() && !deferred);
  run(block, weights);
}

void Pass::backward(size_t block, Weights weights) {
  // Some blocks give constants, such as the angles of rotary positions.
  if (block + 1 < stops_.size() && !stops_[block].gradient.defined()) return;
  if (!stops_[block].output.requires_grad()) run(block, weights);
  const Stop stop = std::move(stops_[block]);
  stop.output.backward(stop.gradient.defined() ? stop.gradient.to(stop.output.scalar_type()) : at::Tensor());
  for (size_t i = 0; i < stop.inputs.size(); ++i) {
    add_gradient(stops_[model_.blocks[block].inputs[i]].gradient, stop.inputs[i].grad());
  }
}

void Pass::run(size_t block, Weights weights) {
  Stop& stop = stops_[block];
  stop.inputs.clear();
  for (const size_t input : model_.blocks[block].inputs) {
    const at::Tensor& earlier = stops_[input].output;  // undefined where generation skipped its block
    stop.inputs.push_back(earlier.defined() ? earlier.detach().requires_grad_(at::GradMode::is_enabled())
                                            : earlier);
  }
  stop.output = model_.blocks[block].forward(batch_, weights, stop.inputs);
}

}  // namespace strain
