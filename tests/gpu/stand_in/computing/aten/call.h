#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <string_view>

namespace stand_in {

using Stack = torch::jit::Stack;

// Where the GPU's generator stood when a random operator was called.
struct RandomState {
  int64_t seed = 0, offset = 0;

  at::Generator host_generator() const;
};

// A call of a CUDA operator, when its turn on the stream has come. Its tensors are on the host, and those
// that had 16 bits are widened to fp32, in which a GPU's kernels compute too.
struct Call {
  c10::OperatorHandle op;
  Stack arguments;
  at::ScalarType precision;  // of the first tensor, before it was widened
  RandomState random;
  bool deterministic;  // whether ATen was in its deterministic mode

  const c10::IValue& operator[](std::string_view name) const {
    return arguments.at(op.schema().argumentIndexWithName(name).value());
  }

  // Undefined for an optional one that was not given.
  at::Tensor tensor(std::string_view name) const {
    const c10::IValue& value = (*this)[name];
    return value.isTensor() ? value.toTensor() : at::Tensor();
  }

  // The order in which the kernel's atomic additions would sum `count` terms.
  at::Tensor order_of_sum(int64_t count) const;
};

// Gives an operator's results, or the first few of them.
using Definition = Stack (*)(const Call&);

// Null unless the operator has no twin on the CPU, or one that behaves differently.
Definition definition_of(const std::string& name);

}  // namespace stand_in
