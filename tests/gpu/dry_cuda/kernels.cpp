// A launch's shape is checked. Its arguments are opaque.
#include <cuda.h>

#include "tests/gpu/dry_cuda/dry_cuda.h"

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  void* stream = nullptr;
};

thread_local Configuration pushed;

cudaError_t launch(dim3 grid, dim3 block) {
  dry::count("launches");
  const auto within = [](size_t value, size_t most) { return value >= 1 && value <= most; };
  const bool valid = within(grid.x, INT32_MAX) && within(grid.y, 65535) && within(grid.z, 65535) &&
                     within(size_t{block.x} * block.y * block.z, 1024);
  return valid ? cudaSuccess : dry::fail(cudaErrorInvalidConfiguration);
}

}  // namespace

SUCCEEDS(__cudaInitModule);
SUCCEEDS(__cudaRegisterFatBinaryEnd);
SUCCEEDS(__cudaRegisterFunction);
SUCCEEDS(__cudaRegisterVar);
SUCCEEDS(__cudaUnregisterFatBinary);
SUCCEEDS(cudaFuncSetAttribute);
SUCCEEDS(cuFuncSetAttribute);
SUCCEEDS(cuModuleLoadData);
COUNTS(cuLaunchKernel, "launches");

extern "C" {

// What nvcc emits for a file of kernels, and for <<<...>>>.
void** __cudaRegisterFatBinary(void*) { return dry::new_handle<void**>(); }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
  pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared_bytes = pushed.shared_bytes;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void*) {
  *kernel = dry::new_handle<cudaKernel_t>();
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3 grid, dim3 block, void**, size_t, cudaStream_t) {
  return launch(grid, block);
}

cudaError_t cudaLaunchKernel(const void*, dim3 gridDim, dim3 blockDim, void**, size_t, cudaStream_t) {
  return launch(gridDim, blockDim);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void*, void**) {
  return launch(config->gridDim, config->blockDim);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void*) {
  *attr = {};
  attr->maxThreadsPerBlock = 1024;
  attr->ptxVersion = attr->binaryVersion = 80;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void*, int, size_t,
                                                                   unsigned) {
  *numBlocks = 2;
  return cudaSuccess;
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule, const char*) {
  *hfunc = dry::new_handle<CUfunction>();
  return CUDA_SUCCESS;
}

}  // extern "C"
