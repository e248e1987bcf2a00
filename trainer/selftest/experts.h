#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/selftest/checks.h"

namespace strain::selftest {

// These compare a whole mixture of experts and its gradients with its definition in fp64 on the host.
std::vector<Check> expert_checks(Device& device);

// For the check at start-up. Returns the results of the experts' row kernels, or of their definitions if they
// are switched off.
std::vector<at::Tensor> expert_kernel_results(const Device& device, DType precision, int64_t width);

}  // namespace strain::selftest
