// Runs the gated delta net's kernels for the check at start-up. Each function returns the results of the
// kernels, or of their definitions if they are switched off.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace strain::selftest {

std::vector<at::Tensor> convolution_results(at::Device device, at::ScalarType type, int64_t width);
std::vector<at::Tensor> delta_rule_results(at::Device device, at::ScalarType type, int64_t value_width);

}  // namespace strain::selftest
