#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>

namespace strain::selftest {

// Returns normally distributed values, in fp64 on the host. They have so few digits that every precision
// holds them exactly.
inline at::Tensor noise(at::IntArrayRef shape, uint64_t seed) {
  return at::randn(shape, at::detail::createCPUGenerator(seed)).mul_(32).round_().div_(64).to(at::kDouble);
}

// Returns the norm of the error divided by the norm of the expected value. It computes on the host.
inline double distance(const at::Tensor& found, const at::Tensor& expected) {
  const at::Tensor exact = expected.detach().to(at::kDouble);
  const auto error = exact.sub(found.detach().cpu()).norm().item<double>();
  return error == 0 ? 0 : error / exact.norm().item<double>();
}

}  // namespace strain::selftest
