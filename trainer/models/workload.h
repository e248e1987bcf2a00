#pragma once

#include <cstdint>

#include "runtime/dtype.h"

namespace strain {

// A micro-batch by its size alone. Empty, it stands for no work.
struct BatchShape {
  int64_t records = 0;
  int64_t source_length = 0;
  int64_t target_length = 0;
  bool padded = false;  // its records differ in length
};

// What the memory of one pass through a model depends on.
struct Workload {
  BatchShape batch;
  DType precision = DType::kFp32;
  bool on_gpu = false;  // the plain ops run, which keep more than the CPU's fused ones
  bool training = true;
  bool recompute = false;
};

}  // namespace strain
