#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "trainer/zero/plan.h"

namespace strain {

// Runs `write` as if the unit's gradient, `flat`, had been cleared. It clears only what no GEMM overwrites.
void write_from_zero(const at::Tensor& flat, const UnitSpec& unit, const UnitPlan& placed,
                     const std::function<void()>& write);

}  // namespace strain
