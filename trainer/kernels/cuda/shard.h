// The GPU versions of cpu/shard.h. Each function launches on `stream` and returns the launch's status.
#pragma once

#include <cuda_runtime_api.h>

#include "trainer/kernels/element.h"

namespace strain::cuda {

// This many thread blocks are enough to fill any GPU.
inline constexpr int64_t kMaxBlocks = 4096;

cudaError_t adam(const AdamStep& step, const AdamArrays& arrays, cudaStream_t stream);

cudaError_t accumulate(float* sum, const void* values, DType dtype, int64_t numel, bool restart,
                       cudaStream_t stream);

// `block_sums` is scratch memory for kMaxBlocks values. The result is deterministic, bit for bit.
cudaError_t squared_norm(const void* values, DType dtype, int64_t numel, double* block_sums, double* result,
                         cudaStream_t stream);

}  // namespace strain::cuda
