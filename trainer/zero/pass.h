#pragma once

#include "trainer/models/model.h"
#include "trainer/zero/activation_offload.h"

namespace strain {

// Returns the units to gather before a block runs, going forward (1) or backward (-1): its own, and those
// that later blocks need, up to the next layer. They arrive while the block computes.
std::vector<size_t> units_to_fetch(const Model& model, size_t block, int direction);

// One micro-batch's forward and backward pass. Each block has an autograd graph of its own, so the engine can
// issue collectives between any two blocks, in both directions. The backward pass stops at the first weight
// that trains.
class Pass {
 public:
  // The blocks up to the last of the `recomputed_layers` keep only their outputs, and each runs again before
  // its backward pass. With `offload`, those layers' inputs wait on the host. A pass without gradients keeps
  // an output only until its last reader has run.
  Pass(const Model& model, const Batch& batch, int64_t recomputed_layers = 0,
       ActivationOffload* offload = nullptr);

  // Call this for the blocks in order.
  void forward(size_t block, Weights weights);

  // These two are valid after the forward pass and before the backward pass.
  const at::Tensor& output() const { return blocks_.back().output; }
  const StepTerms& terms(size_t block) const { return blocks_[block].terms; }

  // Call this for the blocks in reverse order.
  void backward(size_t block, Weights weights);

 private:
  struct BlockState {
    std::vector<at::Tensor> inputs;  // the leaves of the block's graph
    at::Tensor output;
    StepTerms terms;
    at::Tensor gradient;          // the output's gradient, summed over the blocks that read it
    bool needs_gradient = false;  // whether the output depends on a weight that trains
    size_t reader_count = 0, last_reader = 0;
  };

  bool is_recomputed(size_t block) const { return block < recomputed_blocks_; }
  bool is_offloaded(size_t block) const;
  void run(size_t block, Weights weights, bool is_repeat);
  void load_inputs(size_t block);

  const Model& model_;
  const Batch& batch_;
  size_t recomputed_blocks_;
  ActivationOffload* offload_;
  std::vector<BlockState> blocks_;
};

}  // namespace strain
