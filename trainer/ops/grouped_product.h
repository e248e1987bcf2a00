// Matrix products in which each group of rows has a matrix of its own. They run outside autograd.
#pragma once

#include <functional>

#include "trainer/ops/weight.h"

namespace strain::ops {

// Divides the rows of a matrix into consecutive groups, any of which may be empty.
class Groups {
 public:
  Groups() = default;

  // `ends` is int32 [groups], on the device. `type` is that of the matrices to be multiplied. This waits for
  // a GPU unless its grouped GEMM serves that type.
  Groups(at::Tensor ends, at::ScalarType type);

  const at::Tensor& ends() const { return ends_; }
  int64_t count() const { return ends_.size(0); }

  // The two functions after this one may be called only if it returns true.
  bool are_known_to_host() const { return !bounds_.empty(); }
  int64_t first(int64_t group) const { return bounds_[group]; }
  int64_t size(int64_t group) const { return bounds_[group + 1] - bounds_[group]; }

 private:
  at::Tensor ends_;
  std::vector<int64_t> bounds_;
};

// Returns each group of x's rows times its own transposed matrix. `matrices` is [groups, out, in], and may be
// a transposed view.
at::Tensor grouped_product(const at::Tensor& x, const at::Tensor& matrices, const Groups& groups);

// Adds that product to `out`.
void add_grouped_product(const at::Tensor& out, const at::Tensor& x, const at::Tensor& matrices,
                         const Groups& groups);

// Adds each group's transpose(dy) x to its matrix of the weight's gradient, if the weight has one.
void add_grouped_gradient(const Weight& weight, const at::Tensor& dy, const at::Tensor& x,
                          const Groups& groups);

// Like grouped_product(), for matrices that take time and memory to make. It calls matrix_of(group) for one
// group after the other, and skips the empty ones. The groups must be known to the host.
at::Tensor product_by_group(const at::Tensor& x, int64_t outputs,
                            const std::function<at::Tensor(int64_t)>& matrix_of, const Groups& groups);

}  // namespace strain::ops
