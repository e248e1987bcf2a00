#pragma once

#include "trainer/models/model.h"

namespace strain {

// Returns the next unit that the blocks need after this block's, going forward (1) or backward (-1). If they
// need no other, it returns the block's own.
size_t next_unit(const Model& model, size_t block, int direction);

// One micro-batch's forward and backward pass. Each block has an autograd graph of its own, so the engine can
// issue collectives between any two blocks, in both directions. The backward pass stops at the first weight
// that trains.
class Pass {
 public:
  // With `recompute` (activation checkpointing), only the blocks' outputs are kept, and each block runs again
  // before its backward pass.
  Pass(const Model& model, const Batch& batch, bool recompute);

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
  };

  // The last block's backward pass follows its forward pass at once, so recomputing it would save nothing.
  bool is_recomputed(size_t block) const { return recompute_ && block + 1 < blocks_.size(); }
  void run(size_t block, Weights weights);

  const Model& model_;
  const Batch& batch_;
  bool recompute_;
  std::vector<BlockState> blocks_;
};

}  // namespace strain
