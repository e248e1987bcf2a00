// Replaces the driver's descriptors for an H100's tensor memory accelerator (TMA), which ATen's grouped GEMM
// makes. Their arguments are checked as cuda.h documents, and their contents are never used.
#include <cuda.h>

#include <cstdint>

#include "tests/gpu/stand_in/model.h"

extern "C" CUresult cuTensorMapEncodeTiled(CUtensorMap* tensorMap, CUtensorMapDataType, cuuint32_t tensorRank,
                                           void* globalAddress, const cuuint64_t* globalDim,
                                           const cuuint64_t* globalStrides, const cuuint32_t* boxDim,
                                           const cuuint32_t* elementStrides, CUtensorMapInterleave,
                                           CUtensorMapSwizzle, CUtensorMapL2promotion,
                                           CUtensorMapFloatOOBfill) {
  if (stand_in::model().capability < 90) return CUDA_ERROR_NOT_SUPPORTED;
  const auto within = [](uint64_t value, uint64_t most) { return value >= 1 && value <= most; };
  bool valid = reinterpret_cast<uintptr_t>(tensorMap) % 64 == 0 &&
               reinterpret_cast<uintptr_t>(globalAddress) % 16 == 0 && within(tensorRank, 5);
  for (cuuint32_t i = 0; valid && i < tensorRank; ++i) {
    valid = within(globalDim[i], uint64_t{1} << 32) && within(boxDim[i], 256) &&
            within(elementStrides[i], 8) &&
            (i == 0 || (globalStrides[i - 1] % 16 == 0 && globalStrides[i - 1] < uint64_t{1} << 40));
  }
  if (!valid) return CUDA_ERROR_INVALID_VALUE;
  *tensorMap = {};
  return CUDA_SUCCESS;
}
