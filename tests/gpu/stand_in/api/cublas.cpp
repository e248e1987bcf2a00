// Replaces the cuBLAS functions that ATen calls for products of real matrices. The parameters have the same
// names as in cublas_api.h.
#include <algorithm>
#include <cstdlib>

#include "tests/gpu/stand_in/api/gemm.h"
#include "tests/gpu/stand_in/regions.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_HOST;
};

namespace {

using stand_in::Gemm;
using stand_in::Matrix;

// Scalars must be in host or device memory, as the handle's pointer mode says.
cublasStatus_t check_scalars(cublasHandle_t handle, std::initializer_list<const void*> scalars) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  for (const void* scalar : scalars) {
    if (scalar == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
    if (stand_in::on_device(scalar) != (handle->pointers == CUBLAS_POINTER_MODE_DEVICE))
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  return CUBLAS_STATUS_SUCCESS;
}

// Returns the stored matrix that has these dimensions once `op` is applied to it.
Matrix operand(cublasOperation_t op, int rows, int columns, const void* start, cudaDataType type, int leading,
               int64_t batch_stride) {
  if (op != CUBLAS_OP_N) std::swap(rows, columns);
  return {start, type, rows, columns, leading, batch_stride};
}

Matrix vector(const void* start, cudaDataType type, int length, int increment) {
  return {start, type, 1, std::max(length, 0), std::abs(increment)};
}

// All the GEMM functions are cases of this one.
cublasStatus_t gemm(const char* name, cublasHandle_t handle, cublasOperation_t transa,
                    cublasOperation_t transb, int m, int n, int k, const void* alpha, const void* A,
                    cudaDataType Atype, int lda, int64_t strideA, const void* B, cudaDataType Btype, int ldb,
                    int64_t strideB, const void* beta, void* C, cudaDataType Ctype, int ldc, int64_t strideC,
                    int batchCount, cublasComputeType_t computeType) {
  if (const cublasStatus_t status = check_scalars(handle, {alpha, beta})) return status;
  const Gemm product{transa,
                     transb,
                     operand(transa, m, k, A, Atype, lda, strideA),
                     operand(transb, k, n, B, Btype, ldb, strideB),
                     {C, Ctype, m, n, ldc, strideC},
                     computeType,
                     batchCount};
  return stand_in::multiply(product, name, handle->stream);
}

cublasStatus_t dot(const char* name, cublasHandle_t handle, const Matrix& x, const Matrix& y,
                   const void* result) {
  if (const cublasStatus_t status = check_scalars(handle, {result})) return status;
  if (!x.is_on_device() || !y.is_on_device()) return CUBLAS_STATUS_EXECUTION_FAILED;
  return stand_in::issue_product(name, handle->stream);
}

template <class Use>
cublasStatus_t with_handle(cublasHandle_t handle, Use use) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  use();
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return with_handle(handle, [&] { delete handle; });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  return with_handle(handle, [&] { handle->stream = streamId; });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return with_handle(handle, [&] { handle->math = mode; });
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return with_handle(handle, [&] { *mode = handle->math; });
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
  return with_handle(handle, [&] { handle->pointers = mode; });
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return with_handle(handle, [&] { *mode = handle->pointers; });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t workspaceSizeInBytes) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  return stand_in::check_workspace(workspace, workspaceSizeInBytes);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k, const void* alpha,
                                          const void* A, cudaDataType Atype, int lda, long long strideA,
                                          const void* B, cudaDataType Btype, int ldb, long long strideB,
                                          const void* beta, void* C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount, cublasComputeType_t computeType,
                                          cublasGemmAlgo_t /*algo*/) {
  return gemm(__func__, handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb,
              strideB, beta, C, Ctype, ldc, strideC, batchCount, computeType);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                            int n, int k, const void* alpha, const void* A, cudaDataType Atype, int lda,
                            const void* B, cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  return gemm(__func__, handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta, C,
              Ctype, ldc, 0, 1, computeType);
}

cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                             int n, int k, const float* alpha, const void* A, cudaDataType Atype, int lda,
                             const void* B, cudaDataType Btype, int ldb, const float* beta, void* C,
                             cudaDataType Ctype, int ldc) {
  return gemm(__func__, handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta, C,
              Ctype, ldc, 0, 1, CUBLAS_COMPUTE_32F);
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k, const float* alpha,
                                         const float* A, int lda, long long strideA, const float* B, int ldb,
                                         long long strideB, const float* beta, float* C, int ldc,
                                         long long strideC, int batchCount) {
  return gemm(__func__, handle, transa, transb, m, n, k, alpha, A, CUDA_R_32F, lda, strideA, B, CUDA_R_32F,
              ldb, strideB, beta, C, CUDA_R_32F, ldc, strideC, batchCount, CUBLAS_COMPUTE_32F);
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                              int m, int n, int k, const float* alpha, const float* A, int lda,
                              const float* B, int ldb, const float* beta, float* C, int ldc) {
  return gemm(__func__, handle, transa, transb, m, n, k, alpha, A, CUDA_R_32F, lda, 0, B, CUDA_R_32F, ldb, 0,
              beta, C, CUDA_R_32F, ldc, 0, 1, CUBLAS_COMPUTE_32F);
}

cublasStatus_t cublasSgemv_v2(cublasHandle_t handle, cublasOperation_t trans, int m, int n,
                              const float* alpha, const float* A, int lda, const float* x, int incx,
                              const float* beta, float* y, int incy) {
  if (const cublasStatus_t status = check_scalars(handle, {alpha, beta})) return status;
  if (m < 0 || n < 0 || lda < std::max(m, 1) || incx == 0 || incy == 0) return CUBLAS_STATUS_INVALID_VALUE;
  const bool plain = trans == CUBLAS_OP_N;
  for (const Matrix& each : {Matrix{A, CUDA_R_32F, m, n, lda}, vector(x, CUDA_R_32F, plain ? n : m, incx),
                             vector(y, CUDA_R_32F, plain ? m : n, incy)}) {
    if (!each.is_on_device()) return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  return stand_in::issue_product(__func__, handle->stream);
}

cublasStatus_t cublasSdot_v2(cublasHandle_t handle, int n, const float* x, int incx, const float* y, int incy,
                             float* result) {
  return dot(__func__, handle, vector(x, CUDA_R_32F, n, incx), vector(y, CUDA_R_32F, n, incy), result);
}

cublasStatus_t cublasDotEx(cublasHandle_t handle, int n, const void* x, cudaDataType xType, int incx,
                           const void* y, cudaDataType yType, int incy, void* result, cudaDataType resultType,
                           cudaDataType executionType) {
  if (yType != xType || resultType != xType ||
      executionType != (xType == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return dot(__func__, handle, vector(x, xType, n, incx), vector(y, yType, n, incy), result);
}

}  // extern "C"
