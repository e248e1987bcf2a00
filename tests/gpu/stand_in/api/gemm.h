// Declares the checks that cuBLAS and cuBLASLt share. Neither computes anything here. A GEMM's values come
// from the twin of the ATen operator that called it, which is the same operator on the CPU.
#pragma once

#include <cublas_api.h>

#include <cstdint>
#include <string>

namespace stand_in {

// Describes a column-major matrix as it lies in memory, before any transposition. A vector is one row of such
// a matrix, with its increment as the leading dimension.
struct Matrix {
  const void* start;
  cudaDataType type;
  int64_t rows, columns;
  int64_t leading;  // the distance between its columns, in elements
  int64_t batch_stride = 0;

  // Returns whether `count` such matrices lie wholly in one allocation of device memory.
  bool is_on_device(int64_t count = 1) const;
};

// Describes c = op(a) op(b), repeated `batch` times.
struct Gemm {
  cublasOperation_t op_a, op_b;
  Matrix a, b, c;
  cublasComputeType_t compute;
  int64_t batch = 1;
};

// Returns the status that cuBLAS would give for these dimensions and types, on the GPU that the stand-in
// imitates.
cublasStatus_t check_arguments(const Gemm& gemm);

// Checks the arguments and the memory, and issues the product. The total "misaligned_products" counts those
// that miss the conditions in "Tensor Core Usage" of cuBLAS's manual. In the trace, a product is named as in
//
//     cublasGemmEx:TN:m=6826:n=512:k=2560:batch=1:misaligned
//
// If a matrix lies outside device memory, a real GPU faults and a later call reports it. Here this call
// reports it.
cublasStatus_t multiply(const Gemm& gemm, const char* entry_point, cudaStream_t stream);

cublasStatus_t check_workspace(const void* start, size_t bytes);

// Counts, traces and issues a call that has been checked.
cublasStatus_t issue_product(const std::string& name, cudaStream_t stream);

}  // namespace stand_in
