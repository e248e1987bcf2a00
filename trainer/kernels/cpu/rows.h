#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cpu {

// In one pass, on the rank's threads.
void run(const RowKernel& kernel);

}  // namespace strain::cpu
