// cuBLASLt's descriptors are left to the real library, which needs no device for them.
#include <cublasLt.h>

#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/trace.h"

namespace {

// ATen has a handle for each thread, and sets its stream before every call.
thread_local cudaStream_t handle_stream = nullptr;

cublasStatus_t multiply(cudaStream_t stream, const char* name) {
  stand_in::count("matrix_products");
  stand_in::trace_operator_kernel(stream, name);
  stand_in::device::launch_library_kernel(name, stream);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

#define MULTIPLIES(name)                                 \
  ENTRY(name) { return multiply(handle_stream, #name); } \
  static_assert(true)

SUCCEEDS(cublasDestroy_v2);
SUCCEEDS(cublasSetMathMode);
SUCCEEDS(cublasSetPointerMode_v2);
SUCCEEDS(cublasSetWorkspace_v2);
MULTIPLIES(cublasDotEx);
MULTIPLIES(cublasGemmEx);
MULTIPLIES(cublasGemmStridedBatchedEx);
MULTIPLIES(cublasSdot_v2);
MULTIPLIES(cublasSgemm_v2);
MULTIPLIES(cublasSgemmEx);
MULTIPLIES(cublasSgemmStridedBatched);
MULTIPLIES(cublasSgemv_v2);

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = stand_in::new_handle<cublasHandle_t>();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t, cudaStream_t streamId) {
  handle_stream = streamId;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*,
                              cublasLtMatrixLayout_t, const void*, cublasLtMatrixLayout_t, const void*,
                              const void*, cublasLtMatrixLayout_t, void*, cublasLtMatrixLayout_t,
                              const cublasLtMatmulAlgo_t*, void*, size_t, cudaStream_t stream) {
  return multiply(stream, "cublasLtMatmul");
}

cublasStatus_t cublasGetMathMode(cublasHandle_t, cublasMath_t* mode) {
  *mode = CUBLAS_DEFAULT_MATH;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t, cublasPointerMode_t* mode) {
  *mode = CUBLAS_POINTER_MODE_HOST;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* heuristicResultsArray,
                                              int* returnAlgoCount) {
  *heuristicResultsArray = {};
  *returnAlgoCount = 1;
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
