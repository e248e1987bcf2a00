#pragma once

#include "trainer/models/model.h"

namespace strain {

// The unit that the blocks need next after this block's, going forward (1) or backward (-1); or else its own.
size_t next_unit(const Model& model, size_t block, int direction);

// One micro-batch on its way through the blocks. Each block has an autograd graph of its own, so the engine
// gets a turn between any two, in both directions.
class Pass {
 public:
  // With `recompute`, only the blocks' outputs are kept, and each block runs again before its backward pass.
  Pass(const Model& model, const Batch& batch, bool recompute);

  // For the blocks in order.
  void forward(size_t block, Weights weights);

  // After the last block's forward pass, and before its backward pass.
  const at::Tensor& loss() const { return stops_.back().output; }

  // For the blocks in reverse order.
  void backward(size_t block, Weights weights);

 private:
  struct Stop {
    std::vector<at::Tensor> inputs;  // the leaves of the block's graph
    at::Tensor output;
    at::Tensor gradient;  // of the output, from the blocks that read it
  };

  void run(size_t block, Weights weights);

  const Model& model_;
  const Batch& batch_;
  bool recompute_;
  std::vector<Stop> stops_;
};

}  // namespace strain
