#pragma once

#include "trainer/kernels/rows.h"

namespace strain::cpu {

// Runs the kernel on the rank's threads, in one pass over the rows.
void run(const RowKernel& kernel);

}  // namespace strain::cpu
