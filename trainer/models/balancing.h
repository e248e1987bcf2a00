#pragma once

#include <map>
#include <memory>

#include "trainer/models/model.h"

namespace strain {

class Scope;

namespace ops {
struct Routing;
}

// Marks the model as a mixture of experts, and declares the sums that Balancing adds to.
void add_routers(Model& model, const Routers& routers);

// Finds the balancing loss and the experts' load for one micro-batch in training.
//
// As in transformers, the loss is E * sum over the E experts of (choices of the expert) * (its probability),
// where each factor is a mean over the tokens of all layers together. A layer's gradient therefore depends on
// what later layers choose. The last block works it out, before any layer's backward pass.
class Balancing : public std::enable_shared_from_this<Balancing> {
 public:
  explicit Balancing(double coefficient) : coefficient_(coefficient) {}

  // Takes one block's routing, and returns the routing weights to use in place of its own. Their backward
  // pass also gives the probabilities their gradient from this loss. A block that is recomputed may call it
  // again.
  at::Tensor observe(size_t block, const at::Tensor& probabilities, const ops::Routing& routing);

  // The last block calls this. It adds the loss and the figures to the step, as means over its micro-batches.
  void finish(Scope& scope);

 private:
  struct Layer {
    at::Tensor ends;           // int32 [experts]: the running total of their choices
    at::Tensor probabilities;  // fp32 [experts], summed over the tokens
  };

  double coefficient_;
  std::map<size_t, Layer> layers_;  // by block
  at::Tensor gradient_;             // fp32 [experts]; it is the same for every token of every layer
};

}  // namespace strain
