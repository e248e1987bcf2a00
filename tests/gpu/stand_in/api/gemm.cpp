#include "tests/gpu/stand_in/api/gemm.h"

#include <algorithm>

#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/model.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/gpu/stand_in/trace.h"

namespace stand_in {
namespace {

constexpr int64_t kTensorCoreBytes = 16;

int64_t bytes_of(cudaDataType type) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return 2;
  return type == CUDA_R_64F ? 8 : 4;
}

int64_t address_of(const Matrix& matrix) { return reinterpret_cast<intptr_t>(matrix.start); }

bool is_operation(cublasOperation_t op) {
  return op == CUBLAS_OP_N || op == CUBLAS_OP_T || op == CUBLAS_OP_C;
}
int64_t rows_after(cublasOperation_t op, const Matrix& x) { return op == CUBLAS_OP_N ? x.rows : x.columns; }
int64_t columns_after(cublasOperation_t op, const Matrix& x) {
  return op == CUBLAS_OP_N ? x.columns : x.rows;
}

bool has_valid_dimensions(const Gemm& gemm) {
  const auto valid = [](const Matrix& x) {
    return x.rows >= 0 && x.columns >= 0 && x.leading >= std::max<int64_t>(x.rows, 1);
  };
  return is_operation(gemm.op_a) && is_operation(gemm.op_b) && gemm.batch >= 0 && valid(gemm.a) &&
         valid(gemm.b) && valid(gemm.c) && rows_after(gemm.op_a, gemm.a) == gemm.c.rows &&
         columns_after(gemm.op_b, gemm.b) == gemm.c.columns &&
         columns_after(gemm.op_a, gemm.a) == rows_after(gemm.op_b, gemm.b);
}

// Follows the table of types in cuBLAS's manual, for the real floating-point types of 16 bits or more.
bool has_supported_types(const Gemm& gemm) {
  const cudaDataType in = gemm.a.type, out = gemm.c.type;
  // Older GPUs have no bf16 arithmetic.
  if (gemm.b.type != in || (in == CUDA_R_16BF && model().capability < 80)) return false;
  switch (gemm.compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return in == CUDA_R_16F && out == in;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return (in == CUDA_R_16F || in == CUDA_R_16BF || in == CUDA_R_32F) && (out == in || out == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return in == CUDA_R_32F && out == in;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return in == CUDA_R_64F && out == in;
    default:
      return false;
  }
}

bool suits_tensor_cores(const Matrix& x, int64_t batch) {
  const auto aligned = [&](int64_t numel) { return numel * bytes_of(x.type) % kTensorCoreBytes == 0; };
  return address_of(x) % kTensorCoreBytes == 0 && aligned(x.rows) && aligned(x.leading) &&
         (batch == 1 || aligned(x.batch_stride));
}

std::string shape_of(const Gemm& gemm) {
  const auto letter = [](cublasOperation_t op) { return op == CUBLAS_OP_N ? 'N' : 'T'; };
  return std::string{letter(gemm.op_a), letter(gemm.op_b)} + ":m=" + std::to_string(gemm.c.rows) +
         ":n=" + std::to_string(gemm.c.columns) + ":k=" + std::to_string(columns_after(gemm.op_a, gemm.a)) +
         ":batch=" + std::to_string(gemm.batch);
}

}  // namespace

bool Matrix::is_on_device(int64_t count) const {
  if (rows == 0 || columns == 0 || count == 0) return true;
  const int64_t numel = (count - 1) * batch_stride + (columns - 1) * leading + rows;
  return address_of(*this) % bytes_of(type) == 0 && on_device(start, numel * bytes_of(type));
}

cublasStatus_t check_arguments(const Gemm& gemm) {
  if (!has_valid_dimensions(gemm)) return CUBLAS_STATUS_INVALID_VALUE;
  return has_supported_types(gemm) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t multiply(const Gemm& gemm, const char* entry_point, cudaStream_t stream) {
  if (const cublasStatus_t status = check_arguments(gemm)) return status;
  if (gemm.c.rows == 0 || gemm.c.columns == 0 || gemm.batch == 0) return CUBLAS_STATUS_SUCCESS;
  if (gemm.c.start == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  bool aligned = true;
  for (const Matrix& matrix : {gemm.a, gemm.b, gemm.c}) {
    if (!matrix.is_on_device(gemm.batch)) return CUBLAS_STATUS_EXECUTION_FAILED;
    aligned = aligned && suits_tensor_cores(matrix, gemm.batch);
  }
  count("misaligned_products", aligned ? 0 : 1);
  return issue_product(entry_point + (":" + shape_of(gemm)) + (aligned ? "" : ":misaligned"), stream);
}

cublasStatus_t check_workspace(const void* start, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(start) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  return bytes == 0 || on_device(start, bytes) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t issue_product(const std::string& name, cudaStream_t stream) {
  count("matrix_products");
  trace_operator_kernel(stream, name);
  device::launch_library_kernel(name.c_str(), stream);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace stand_in
