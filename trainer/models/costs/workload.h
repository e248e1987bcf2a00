// Everything besides the model on which the memory of a pass depends.
#pragma once

#include <cstdint>

#include "runtime/dtype.h"
#include "trainer/data/activation_settings.h"
#include "trainer/data/batch_shape.h"

namespace strain {

// All that the estimate knows of a rank's device. Ranks that agree on this compute the same estimates, and so
// split their steps in the same way.
struct Backend {
  bool on_gpu = false;
  bool has_flash = false;         // whether the GPU has flash attention
  double product_bytes = 0;       // the scratch memory of a large GEMM on the CPU
  bool has_grouped_gemm = false;  // whether one kernel multiplies by all of a layer's experts
};

// Returns the Backend of this process.
Backend backend_for(DType precision, bool on_gpu);

// The most that is generated for each source.
struct Generation {
  int64_t beams = 1;
  int64_t tokens = 0;
};

enum class PassKind { kTraining, kScoring, kGenerating };

struct Workload {
  BatchShape batch;  // the whole batch, also if ranks share it
  PassKind kind = PassKind::kTraining;
  DType precision = DType::kFp32;
  Backend backend;
  ActivationSettings activations;
  bool deterministic = false;
  Generation generation;  // only for PassKind::kGenerating, which covers only encoder-decoders
};

}  // namespace strain
