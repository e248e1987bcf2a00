#pragma once

#include <cstddef>

namespace stand_in {

struct Model {
  const char* name;
  int capability;  // 80 for 8.0
  size_t memory_bytes;
  int multiprocessors;
  size_t shared_bytes;  // the shared memory of one multiprocessor
  int cache_bytes;
};

// Returns the GPU model that the stand-in imitates. FAKE_GPU_MODEL is A100, which is the default, or H100.
// FAKE_GPU_MEMORY, in bytes, and FAKE_GPU_CAPABILITY, such as 75, replace that model's figures.
const Model& model();

}  // namespace stand_in
