#pragma once

#include "trainer/models/t5_config.h"
#include "trainer/models/workload.h"

namespace strain::t5 {

// The most that a pass holds at one time besides weights and their gradients. It adds up what the ops keep
// for the backward pass, so it must change when they do; tests/memory compares it with measurements.
double activation_bytes(const T5Config& config, const Workload& work);

}  // namespace strain::t5
