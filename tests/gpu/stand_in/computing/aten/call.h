#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <string_view>

namespace stand_in {

using Stack = torch::jit::Stack;

// Holds the state of the GPU's generator at the time when a random operator was called.
struct RandomState {
  int64_t seed = 0, offset = 0;

  at::Generator host_generator() const;
};

// Describes a call of a CUDA operator at the time when its stream runs it. Its tensors are on the host. Those
// that had 16 bits are widened to fp32, in which a GPU's kernels compute too.
struct Call {
  c10::OperatorHandle op;
  Stack arguments;
  at::ScalarType precision;  // the type of the first tensor, before it was widened
  RandomState random;
  bool deterministic;  // whether ATen was in its deterministic mode

  const c10::IValue& operator[](std::string_view name) const {
    return arguments.at(op.schema().argumentIndexWithName(name).value());
  }

  // Returns an undefined tensor for an optional argument that was not given.
  at::Tensor tensor(std::string_view name) const {
    const c10::IValue& value = (*this)[name];
    return value.isTensor() ? value.toTensor() : at::Tensor();
  }

  // Returns the order in which the kernel's atomic additions would sum `count` terms.
  at::Tensor order_of_sum(int64_t count) const;
};

// A Definition computes an operator's results, or the first few of them.
using Definition = Stack (*)(const Call&);

// Returns null for most operators, since their twin (the same operator on the CPU) gives the values. Only
// those with no twin, or with one that behaves differently, have a definition.
Definition definition_of(const std::string& name);

}  // namespace stand_in
