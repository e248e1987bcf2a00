// cuBLASLt's descriptors are left to the real library, which needs no device for them.
#include <cublasLt.h>

#include "tests/gpu/dry_cuda/dry_cuda.h"

SUCCEEDS(cublasDestroy_v2);
SUCCEEDS(cublasSetMathMode);
SUCCEEDS(cublasSetPointerMode_v2);
SUCCEEDS(cublasSetStream_v2);
SUCCEEDS(cublasSetWorkspace_v2);
COUNTS(cublasDotEx, "matrix_products");
COUNTS(cublasGemmEx, "matrix_products");
COUNTS(cublasGemmStridedBatchedEx, "matrix_products");
COUNTS(cublasLtMatmul, "matrix_products");
COUNTS(cublasSdot_v2, "matrix_products");
COUNTS(cublasSgemm_v2, "matrix_products");
COUNTS(cublasSgemmEx, "matrix_products");
COUNTS(cublasSgemmStridedBatched, "matrix_products");
COUNTS(cublasSgemv_v2, "matrix_products");

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = dry::new_handle<cublasHandle_t>();
  return CUBLAS_STATUS_SUCCESS;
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
