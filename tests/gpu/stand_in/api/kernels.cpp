// Replaces CUDA's kernel launches. The grid and block sizes are checked, but the arguments are opaque unless
// the kernel is one of strain's.
#include <cuda.h>

#include <mutex>
#include <unordered_map>

#include "tests/gpu/stand_in/api/own_kernels.h"
#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/model.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/gpu/stand_in/trace.h"

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  void* stream = nullptr;
};

thread_local Configuration pushed;

std::mutex names_mutex;

// Returns the entry that holds a kernel's mangled name, given its host function.
const char*& name_of(const void* function) {
  static auto* names = new std::unordered_map<const void*, const char*>;
  const std::scoped_lock lock(names_mutex);
  return names->try_emplace(function, "unnamed").first->second;
}

cudaError_t launch(const void* function, dim3 grid, dim3 block, void** arguments, cudaStream_t stream) {
  stand_in::count("launches");
  const char* name = name_of(function);
  const bool own = std::string_view(name).starts_with("_ZN6strain");
  const stand_in::Uses uses = own ? stand_in::own_uses(name, arguments) : stand_in::Uses();
  uses.empty() ? stand_in::trace_operator_kernel(stream, name)
               : stand_in::trace(stream, "kernel", name, uses);
  for (const stand_in::Use& use : uses) {
    if (use.bytes > 0 && !stand_in::on_device(use.start, use.bytes))
      return stand_in::fail(cudaErrorIllegalAddress);
  }
  const auto within = [](size_t value, size_t most) { return value >= 1 && value <= most; };
  const bool valid = within(grid.x, INT32_MAX) && within(grid.y, 65535) && within(grid.z, 65535) &&
                     within(size_t{block.x} * block.y * block.z, 1024);
  if (!valid) return stand_in::fail(cudaErrorInvalidConfiguration);
  own ? stand_in::device::launch_own_kernel(name, grid, block, arguments, stream)
      : stand_in::device::launch_library_kernel(name, stream);
  return cudaSuccess;
}

}  // namespace

SUCCEEDS(__cudaInitModule);
SUCCEEDS(__cudaRegisterFatBinaryEnd);
SUCCEEDS(__cudaRegisterVar);
SUCCEEDS(__cudaUnregisterFatBinary);
SUCCEEDS(cudaFuncSetAttribute);
SUCCEEDS(cuFuncSetAttribute);
SUCCEEDS(cuModuleLoadData);

extern "C" {

// nvcc emits calls of these functions for each file of kernels, and for <<<...>>>.
void** __cudaRegisterFatBinary(void*) { return stand_in::new_handle<void**>(); }

void __cudaRegisterFunction(void**, const void* function, char*, const char* name) {
  name_of(function) = name;
  if (std::string_view(name).starts_with("_ZN2at")) stand_in::device::prepare_for_aten();
}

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

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, void* function) {
  *kernel = static_cast<cudaKernel_t>(function);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** args, size_t,
                               cudaStream_t stream) {
  return launch(kernel, grid, block, args, stream);
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t,
                             cudaStream_t stream) {
  return launch(func, gridDim, blockDim, args, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  return launch(func, config->gridDim, config->blockDim, args, config->stream);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned,
                        CUstream hStream, void** kernelParams, void**) {
  const cudaError_t status =
      launch(f, {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, kernelParams, hStream);
  return status == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void*) {
  *attr = {};
  attr->maxThreadsPerBlock = 1024;
  attr->ptxVersion = attr->binaryVersion = stand_in::model().capability;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void*, int, size_t,
                                                                   unsigned) {
  *numBlocks = 2;
  return cudaSuccess;
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule, const char*) {
  *hfunc = stand_in::new_handle<CUfunction>();
  return CUDA_SUCCESS;
}

}  // extern "C"
