// Replaces cuBLASLt's GEMM. Its descriptors are left to the real library, which needs no device for them.
#include <cublasLt.h>
#include <dlfcn.h>

#include <algorithm>

#include "tests/gpu/stand_in/api/gemm.h"
#include "tests/gpu/stand_in/entry.h"

namespace {

using stand_in::Gemm;
using stand_in::Matrix;

// Looks up a function of the real library, which the program has loaded if it has made a descriptor. Linking
// the library instead would slow the start of every process that preloads the stand-in.
template <class Function>
Function* real(const char* name) {
  const std::string library = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
  void* const loaded = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr) stand_in::give_up(library + " is not loaded");
  return reinterpret_cast<Function*>(dlsym(loaded, name));
}

template <class T, class Get, class Descriptor, class Key>
T read_attribute(Get get, Descriptor descriptor, Key key) {
  T value{};
  size_t written = 0;
  if (get(descriptor, key, &value, sizeof value, &written) != CUBLAS_STATUS_SUCCESS)
    stand_in::give_up("cuBLASLt does not give attribute " + std::to_string(key) + " of a descriptor");
  return value;
}

template <class T>
T attribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t key) {
  static const auto get =
      real<decltype(cublasLtMatrixLayoutGetAttribute)>("cublasLtMatrixLayoutGetAttribute");
  return read_attribute<T>(get, layout, key);
}

template <class T>
T attribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t key) {
  static const auto get = real<decltype(cublasLtMatmulDescGetAttribute)>("cublasLtMatmulDescGetAttribute");
  return read_attribute<T>(get, operation, key);
}

template <class T>
T attribute(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t key) {
  static const auto get =
      real<decltype(cublasLtMatmulPreferenceGetAttribute)>("cublasLtMatmulPreferenceGetAttribute");
  return read_attribute<T>(get, preference, key);
}

Matrix matrix_of(cublasLtMatrixLayout_t layout, const void* start = nullptr) {
  if (attribute<cublasLtOrder_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) != CUBLASLT_ORDER_COL)
    stand_in::give_up("cuBLASLt's matrices must be column-major here");
  return {start,
          attribute<cudaDataType>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE),
          attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
          attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS),
          attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD),
          attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)};
}

Gemm gemm_of(cublasLtMatmulDesc_t operation, const Matrix& a, const Matrix& b, cublasLtMatrixLayout_t out,
             const void* out_start = nullptr) {
  return {attribute<cublasOperation_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA),
          attribute<cublasOperation_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB),
          a,
          b,
          matrix_of(out, out_start),
          attribute<cublasComputeType_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE),
          attribute<int32_t>(out, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)};
}

// A bias has an element for each row of the result.
cublasStatus_t check_bias(cublasLtMatmulDesc_t operation, const Matrix& out) {
  if ((attribute<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE) & CUBLASLT_EPILOGUE_BIAS) == 0)
    return CUBLAS_STATUS_SUCCESS;
  const Matrix bias{attribute<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER), out.type, out.rows,
                    1, out.rows};
  if (bias.start == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  return bias.is_on_device() ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// The heuristic's algorithm relies on the alignments of A and B that the preference promised. The stand-in
// stores those in the algorithm's first two words.
bool serves(const cublasLtMatmulAlgo_t& algorithm, const void* a, const void* b) {
  const auto aligned = [](const void* start, uint64_t bytes) {
    return reinterpret_cast<uintptr_t>(start) % std::clamp<uint64_t>(bytes, 1, 16) == 0;
  };
  return aligned(a, algorithm.data[0]) && aligned(b, algorithm.data[1]);
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t* heuristicResultsArray,
                                              int* returnAlgoCount) {
  if (lightHandle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (requestedAlgoCount <= 0) return CUBLAS_STATUS_INVALID_VALUE;
  for (cublasLtMatrixLayout_t out : {Cdesc, Ddesc}) {
    if (const cublasStatus_t status =
            check_arguments(gemm_of(operationDesc, matrix_of(Adesc), matrix_of(Bdesc), out)))
      return status;
  }
  *heuristicResultsArray = {};
  heuristicResultsArray->algo.data[0] =
      attribute<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
  heuristicResultsArray->algo.data[1] =
      attribute<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
  *returnAlgoCount = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc, const void* B,
                              cublasLtMatrixLayout_t Bdesc, const void* beta, const void* C,
                              cublasLtMatrixLayout_t Cdesc, void* D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t* algo, void* workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream) {
  if (lightHandle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (alpha == nullptr || beta == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  const Gemm gemm = gemm_of(computeDesc, matrix_of(Adesc, A), matrix_of(Bdesc, B), Ddesc, D);
  const Gemm onto_c = gemm_of(computeDesc, gemm.a, gemm.b, Cdesc, C);
  for (const cublasStatus_t status :
       {check_arguments(onto_c), stand_in::check_workspace(workspace, workspaceSizeInBytes),
        check_bias(computeDesc, gemm.c)}) {
    if (status != CUBLAS_STATUS_SUCCESS) return status;
  }
  if (algo != nullptr && !serves(*algo, A, B)) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (C != nullptr && !onto_c.c.is_on_device(gemm.batch)) return CUBLAS_STATUS_EXECUTION_FAILED;
  return stand_in::multiply(gemm, __func__, stream);
}

}  // extern "C"
