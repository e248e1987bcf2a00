#pragma once

#include "trainer/ops/expert_linear.h"
#include "trainer/ops/grouped_product.h"

namespace strain::ops {

// One use of a projection of the experts, with its adapter but without its bias. It works outside autograd,
// on padded matrices whose rows are sorted by expert.
class ExpertProjection {
 public:
  ExpertProjection(ExpertLinear layer, Groups groups)
      : layer_(std::move(layer)), groups_(std::move(groups)) {}

  // Returns whether the matrices or the adapter have a gradient.
  bool trains() const;

  at::Tensor forward(const at::Tensor& x);

  // After forward(), these two may each be called once, in either order and with the same dy.
  at::Tensor input_gradient(const at::Tensor& dy);
  void add_gradients(const at::Tensor& dy, const at::Tensor& x);

 private:
  at::Tensor times_matrices(const at::Tensor& x, bool transposed) const;
  const at::Tensor& low_rank_gradient(const at::Tensor& dy);

  ExpertLinear layer_;
  Groups groups_;
  at::Tensor low_rank_;   // scale * A x
  at::Tensor dlow_rank_;  // the gradient of A x
};

}  // namespace strain::ops
