#pragma once

#include "trainer/kernels/delta_net.h"

namespace strain::cpu {

void run(const Convolve& k);
void run(const ConvolveTapGradient& k);
void run(const ConvolveStep& k);

}  // namespace strain::cpu
