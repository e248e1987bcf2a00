// Calls the stand-in's cuBLAS directly. The expected statuses are those in cuBLAS's manual.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>

#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/model.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/support/catch.h"

namespace {

stand_in::Model posed_model{.capability = 80};
std::string last_kernel;

}  // namespace

// These take the place of the rest of the stand-in.
const stand_in::Model& stand_in::model() { return posed_model; }
void stand_in::device::launch_library_kernel(const char* name, cudaStream_t) { last_kernel = name; }

namespace strain::test {
namespace {

constexpr size_t kMemoryBytes = 1 << 16;
constexpr float kOne = 1;

// Returns an address in the device's only allocation, with `bytes` left after it.
char* device_bytes(size_t bytes = kMemoryBytes) {
  alignas(256) static std::array<char, kMemoryBytes> memory;
  if (!stand_in::on_device(memory.data())) stand_in::device_memory().insert(memory.data(), memory.size());
  return memory.data() + kMemoryBytes - bytes;
}

cublasHandle_t the_handle() {
  static cublasHandle_t handle = nullptr;
  if (handle == nullptr) cublasCreate(&handle);
  return handle;
}

// By default, a valid and aligned GEMM over an odd number of tokens, as a linear layer issues it.
struct Product {
  cublasHandle_t handle = the_handle();
  cublasOperation_t op_a = CUBLAS_OP_T, op_b = CUBLAS_OP_N;
  int m = 24, n = 5, k = 16, lda = 16, ldb = 16, ldc = 24;
  const float* alpha = &kOne;
  const void *a = device_bytes(), *b = device_bytes();
  void* c = device_bytes(size_t{24} * 5 * 2);
  cudaDataType a_type = CUDA_R_16BF, b_type = CUDA_R_16BF, c_type = CUDA_R_16BF;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  const void* bias = device_bytes(size_t{24} * 2);  // only cuBLASLt has these
  void* workspace = device_bytes(1024);

  cublasStatus_t by_gemm() const {
    return cublasGemmEx(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, &kOne, c, c_type,
                        ldc, compute, CUBLAS_GEMM_DEFAULT);
  }

  cublasStatus_t by_batch(int count = 1, int64_t stride = 0) const {
    return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, stride, b, b_type,
                                      ldb, stride, &kOne, c, c_type, ldc, stride, count, compute,
                                      CUBLAS_GEMM_DEFAULT);
  }

  cublasStatus_t by_lt(bool asks_heuristic = false) const {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t of_a, of_b, of_c;
    cublasLtMatmulPreferenceOpaque_t preference;
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    cublasLtMatmulDescInit(&operation, compute, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSA, &op_a, sizeof op_a);
    cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSB, &op_b, sizeof op_b);
    cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
    cublasLtMatrixLayoutInit(&of_a, a_type, op_a == CUBLAS_OP_N ? m : k, op_a == CUBLAS_OP_N ? k : m, lda);
    cublasLtMatrixLayoutInit(&of_b, b_type, op_b == CUBLAS_OP_N ? k : n, op_b == CUBLAS_OP_N ? n : k, ldb);
    cublasLtMatrixLayoutInit(&of_c, c_type, m, n, ldc);
    cublasLtMatmulPreferenceInit(&preference);  // it promises pointers that are aligned to 256 bytes
    auto* const light = reinterpret_cast<cublasLtHandle_t>(handle);
    cublasLtMatmulHeuristicResult_t best{};
    if (int found = 0; asks_heuristic) {
      const auto status = cublasLtMatmulAlgoGetHeuristic(light, &operation, &of_a, &of_b, &of_c, &of_c,
                                                         &preference, 1, &best, &found);
      if (status != CUBLAS_STATUS_SUCCESS) return status;
    }
    return cublasLtMatmul(light, &operation, alpha, a, &of_a, b, &of_b, &kOne, c, &of_c, c, &of_c,
                          asks_heuristic ? &best.algo : nullptr, workspace, 512, nullptr);
  }
};

size_t total(const char* name) { return stand_in::totals()[name]; }

void check_refused(const Product& product, cublasStatus_t status) {
  const size_t before = total("matrix_products");
  CHECK(product.by_gemm() == status);
  CHECK(product.by_batch() == status);
  CHECK(product.by_lt() == status);
  CHECK(total("matrix_products") == before);
}

// Issues the GEMM through all three APIs, and returns how many of them count it as misaligned.
size_t misaligned(const Product& product) {
  const size_t before = total("misaligned_products");
  REQUIRE(product.by_batch() == CUBLAS_STATUS_SUCCESS);
  REQUIRE(product.by_lt() == CUBLAS_STATUS_SUCCESS);
  REQUIRE(product.by_gemm() == CUBLAS_STATUS_SUCCESS);
  return total("misaligned_products") - before;
}

TEST_CASE("cuBLAS refuses impossible dimensions and missing arguments") {
  check_refused({.handle = nullptr}, CUBLAS_STATUS_NOT_INITIALIZED);
  for (const Product& bad :
       {Product{.n = -1}, Product{.lda = 15}, Product{.op_a = CUBLAS_OP_N}, Product{.ldb = 15},
        Product{.ldc = 23}, Product{.alpha = nullptr}, Product{.c = nullptr}})
    check_refused(bad, CUBLAS_STATUS_INVALID_VALUE);
  CHECK(Product{.op_b = static_cast<cublasOperation_t>(7)}.by_gemm() == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(Product().by_batch(-1) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(Product{.lda = 15}.by_lt(/*asks_heuristic=*/true) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(Product{.bias = nullptr}.by_lt() == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(Product{.workspace = device_bytes(1024 + 16)}.by_lt() == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(cublasSetWorkspace(the_handle(), device_bytes(1024 + 16), 512) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(Product{.n = 0, .b = nullptr, .c = nullptr}.by_gemm() == CUBLAS_STATUS_SUCCESS);
}

TEST_CASE("cuBLAS refuses types that do not go together, or that the GPU lacks") {
  for (const Product& bad :
       {Product{.b_type = CUDA_R_16F}, Product{.c_type = CUDA_R_16F},
        Product{.a_type = CUDA_R_32F, .b_type = CUDA_R_32F}, Product{.compute = CUBLAS_COMPUTE_16F},
        Product{.compute = CUBLAS_COMPUTE_32F_FAST_TF32}})
    check_refused(bad, CUBLAS_STATUS_NOT_SUPPORTED);
  CHECK(Product{.c = device_bytes(), .c_type = CUDA_R_32F}.by_gemm() == CUBLAS_STATUS_SUCCESS);
  posed_model.capability = 75;
  check_refused({}, CUBLAS_STATUS_NOT_SUPPORTED);
  CHECK(Product{.a_type = CUDA_R_16F, .b_type = CUDA_R_16F, .c_type = CUDA_R_16F}.by_gemm() ==
        CUBLAS_STATUS_SUCCESS);
  posed_model.capability = 80;
}

TEST_CASE("cuBLAS fails on a matrix that is not wholly in device memory") {
  const std::array<float, 1024> on_host{};
  for (const Product& bad : {Product{.a = on_host.data()}, Product{.b = device_bytes(size_t{16} * 5 * 2 - 2)},
                             Product{.n = 6}, Product{.ldc = 32}, Product{.a = device_bytes() + 1}})
    check_refused(bad, CUBLAS_STATUS_EXECUTION_FAILED);
  CHECK(Product().by_batch(2, 8) == CUBLAS_STATUS_EXECUTION_FAILED);
  CHECK(Product{.bias = device_bytes(size_t{23} * 2)}.by_lt() == CUBLAS_STATUS_EXECUTION_FAILED);
  CHECK(Product{.workspace = device_bytes(256)}.by_lt() == CUBLAS_STATUS_EXECUTION_FAILED);
}

TEST_CASE("cuBLAS checks its fp32 and vector functions too") {
  cublasHandle_t handle = the_handle();
  auto* const x = reinterpret_cast<float*>(device_bytes(64 * sizeof(float)));
  constexpr cublasOperation_t kPlain = CUBLAS_OP_N;
  for (const auto& [leading, status] :
       {std::pair{8, CUBLAS_STATUS_SUCCESS}, std::pair{7, CUBLAS_STATUS_INVALID_VALUE},
        std::pair{9, CUBLAS_STATUS_EXECUTION_FAILED}}) {
    CHECK(cublasSgemm(handle, kPlain, kPlain, 8, 8, 8, &kOne, x, leading, x, 8, &kOne, x, 8) == status);
    CHECK(cublasSgemmEx(handle, kPlain, kPlain, 8, 8, 8, &kOne, x, CUDA_R_32F, 8, x, CUDA_R_32F, leading,
                        &kOne, x, CUDA_R_32F, 8) == status);
    CHECK(cublasSgemmStridedBatched(handle, kPlain, kPlain, 8, 8, 8, &kOne, x, 8, 0, x, 8, 0, &kOne, x,
                                    leading, 0, 1) == status);
    CHECK(cublasSgemv(handle, kPlain, 8, 8, &kOne, x, leading, x, 1, &kOne, x, 1) == status);
  }
  float on_host = 0;
  CHECK(cublasSdot(handle, 64, x, 1, x, 1, &on_host) == CUBLAS_STATUS_SUCCESS);
  CHECK(cublasSdot(handle, 64, x, 1, x, 2, &on_host) == CUBLAS_STATUS_EXECUTION_FAILED);
  CHECK(cublasSdot(handle, 64, x, 1, x, 1, x) == CUBLAS_STATUS_EXECUTION_FAILED);  // not in this pointer mode
  CHECK(cublasDotEx(handle, 64, x, CUDA_R_16F, 1, x, CUDA_R_16F, 1, &on_host, CUDA_R_16F, CUDA_R_16F) ==
        CUBLAS_STATUS_NOT_SUPPORTED);
}

TEST_CASE("A product that misses the tensor cores' alignment is counted, and traced with its shape") {
  CHECK(misaligned({}) == 0);
  CHECK(last_kernel == "cublasGemmEx:TN:m=24:n=5:k=16:batch=1");
  // Aligned strides are not enough.
  CHECK(misaligned({.m = 22}) == 3);
  CHECK(last_kernel == "cublasGemmEx:TN:m=22:n=5:k=16:batch=1:misaligned");
  for (const Product& slow :
       {Product{.k = 12}, Product{.op_b = CUBLAS_OP_T}, Product{.lda = 20}, Product{.ldb = 20},
        Product{.ldc = 28, .c = device_bytes()}, Product{.a = device_bytes() + 8},
        Product{.b = device_bytes() + 2}, Product{.c = device_bytes() + 4}})
    CHECK(misaligned(slow) == 3);
  // In a weight's gradient the tokens are summed over, and are no operand's contiguous dimension.
  CHECK(misaligned(
            {.op_a = CUBLAS_OP_N, .op_b = CUBLAS_OP_T, .n = 8, .k = 5, .lda = 24, .c = device_bytes()}) == 0);
  REQUIRE(Product{.c = device_bytes()}.by_batch(2, 404) == CUBLAS_STATUS_SUCCESS);
  CHECK_THAT(last_kernel, has("batch=2:misaligned"));
  // An algorithm that was chosen for aligned pointers refuses misaligned ones.
  CHECK(Product().by_lt(/*asks_heuristic=*/true) == CUBLAS_STATUS_SUCCESS);
  CHECK(Product{.a = device_bytes() + 8}.by_lt(/*asks_heuristic=*/true) == CUBLAS_STATUS_NOT_SUPPORTED);
}

}  // namespace
}  // namespace strain::test
