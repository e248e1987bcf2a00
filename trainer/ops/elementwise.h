// The kernels of dropout and of the activations, outside autograd.
#pragma once

#include "trainer/ops/dispatch.h"

namespace strain::ops {

inline at::Tensor dropped(const at::Tensor& x, const Dropout& dropout, const at::Tensor& residual = {}) {
  at::Tensor y = x.new_empty(x.sizes());
  run_on_device_of(x, DropoutAdd{rows_of(x), x.data_ptr(), address(residual), dropout, y.data_ptr()});
  return y;
}

inline at::Tensor activated(const at::Tensor& x, Activation activation, const Dropout& dropout) {
  at::Tensor y = x.new_empty({x.size(0), activation.gated ? x.size(1) / 2 : x.size(1)});
  run_on_device_of(x, Activate{rows_of(y), x.data_ptr(), activation, dropout, y.data_ptr()});
  return y;
}

// Returns dx. If `y` is defined, it also recomputes the output into `y`.
inline at::Tensor activated_backward(const at::Tensor& x, Activation activation, const Dropout& dropout,
                                     const at::Tensor& dy, const at::Tensor& y = {}) {
  at::Tensor dx = x.new_empty(x.sizes());
  run_on_device_of(
      x, Activate{rows_of(dy), x.data_ptr(), activation, dropout, address(y), dy.data_ptr(), dx.data_ptr()});
  return dx;
}

}  // namespace strain::ops
