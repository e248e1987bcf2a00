// Switches that turn individual fused kernels off. Each kernel has a plain ATen definition that then runs
// instead.
#pragma once

#include <array>
#include <string_view>

namespace strain {

enum class Kernel {
  kAttention,
  kNorm,
  kDropout,
  kActivation,
  kRotation,
  kLoss,
  kOptimizer,
  kExperts,
  kConvolution,
  kDeltaRule
};

inline constexpr std::array<std::string_view, 10> kKernelNames{
    "attention", "norm",      "dropout", "activation",  "rotation",
    "loss",      "optimizer", "experts", "convolution", "delta_rule"};

// The switches apply to the whole process, and all start on. They must not change during a forward or
// backward pass.
bool is_fused(Kernel kernel);
void set_fused(Kernel kernel, bool fused);

}  // namespace strain
