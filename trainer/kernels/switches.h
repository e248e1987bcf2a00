// Each fused kernel has a plain ATen definition that can take its place.
#pragma once

#include <array>
#include <string_view>

namespace strain {

enum class Kernel { kAttention, kNorm, kDropout, kActivation, kRotation, kLoss, kOptimizer };

inline constexpr std::array<std::string_view, 7> kKernelNames{"attention", "norm", "dropout",  "activation",
                                                              "rotation",  "loss", "optimizer"};

// For the whole process. All start fused, and none may change during a pass.
bool is_fused(Kernel kernel);
void set_fused(Kernel kernel, bool fused);

}  // namespace strain
