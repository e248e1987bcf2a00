// Runs the gated delta net's kernels and its op, for the checks to compare with their definitions.
#pragma once

#include <functional>

#include "trainer/ops/weight.h"

namespace strain::selftest {

// These two return the results of the kernels, or of their definitions if they are switched off.
std::vector<at::Tensor> convolution_results(at::Device device, at::ScalarType type, int64_t width);
std::vector<at::Tensor> delta_rule_results(at::Device device, at::ScalarType type, int64_t value_width);

// The whole op on three packed sequences. The input's last columns decide the gates.
inline const std::vector<int64_t> kDeltaInputShape{150, 2 * 2 * 16 + 4 * 10 + 2 * 4},
    kDeltaWeightShape{2 * 2 * 16 + 4 * 10, 1, 4};
std::function<at::Tensor(const at::Tensor& x, const Weight& convolution, bool by_definition)> delta_rule_op();

}  // namespace strain::selftest
