// A launch's shape is checked. Its arguments are opaque, unless the kernel is one of strain's.
#include <cuda.h>

#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "tests/gpu/dry_cuda/dry_cuda.h"
#include "tests/gpu/dry_cuda/trace.h"
#include "trainer/kernels/element.h"
#include "trainer/kernels/rows.h"

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  void* stream = nullptr;
};

thread_local Configuration pushed;

std::mutex names_mutex;

// The mangled names of kernels, by their host functions.
const char*& name_of(const void* function) {
  static auto* names = new std::unordered_map<const void*, const char*>;
  const std::scoped_lock lock(names_mutex);
  return names->try_emplace(function, "unnamed").first->second;
}

template <class T>
T argument(void** arguments, int index) {
  return *static_cast<T*>(arguments[index]);
}

// Those of trainer/kernels/cuda/rows.cu.
dry::Uses row_uses(std::string_view name, void** arguments) {
  const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  const auto rows = argument<strain::Rows>(arguments, 0);
  const size_t count = rows.count, element = element_bytes(rows.dtype), bytes = count * rows.width * element;
  dry::Uses uses;
  const auto add = [&](const void* start, size_t size, bool writes) {
    if (start != nullptr) uses.push_back({start, size, writes});
  };
  const auto add_keys = [&](const strain::Dropout& dropout) {
    if (dropout.rate > 0) uses.push_back({dropout.gpu_row_keys, 8 * count, false});
  };
  if (has("DropoutAdd")) {
    const auto k = argument<strain::DropoutAdd>(arguments, 0);
    uses = {{k.x, bytes, false}, {k.y, bytes, true}};
    add(k.residual, bytes, false);
    add_keys(k.dropout);
  } else if (has("Activate")) {
    const auto k = argument<strain::Activate>(arguments, 0);
    const size_t input_bytes = k.activation.gated ? 2 * bytes : bytes;
    uses = {{k.x, input_bytes, false}};
    add(k.y, bytes, true);
    add(k.dy, bytes, false);
    add(k.dx, input_bytes, true);
    add_keys(k.dropout);
  } else if (has("Rotate")) {
    const auto k = argument<strain::Rotate>(arguments, 0);
    const size_t turn_bytes = 4 * count * k.half;
    uses = {{k.x, bytes, false},
            {k.y, bytes, true},
            {k.cosines, turn_bytes, false},
            {k.sines, turn_bytes, false}};
  } else {
    const auto k = argument<strain::CrossEntropy>(arguments, 0);
    uses = {{k.logits, count * k.stride * element, true},
            {k.labels, 8 * count, false},
            {k.losses, 8 * count, true}};
  }
  return uses;
}

// Those of trainer/kernels/cuda; nothing for any other kernel.
dry::Uses own_uses(std::string_view name, void** arguments) {
  if (!name.starts_with("_ZN6strain")) return {};
  const auto has = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  const auto array = [&](int index, size_t bytes, bool writes) {
    return dry::Use{argument<void*>(arguments, index), bytes, writes};
  };
  if (has("row_kernel")) return row_uses(name, arguments);
  if (has("adam_kernel")) {
    const auto arrays = argument<strain::AdamArrays>(arguments, 1);
    const size_t numel = arrays.numel;
    return {{arrays.master, 4 * numel, true},
            {arrays.mean, 4 * numel, true},
            {arrays.variance, 4 * numel, true},
            array(2, numel * element_bytes(arrays.gradient_dtype), false),
            array(3, numel * element_bytes(arrays.weights_dtype), true)};
  }
  const size_t value_bytes = has("_kernelIfE") ? 4 : 2;  // <float>
  if (has("accumulate_kernel")) {
    const auto numel = argument<size_t>(arguments, 2);
    return {array(0, 4 * numel, true), array(1, value_bytes * numel, false)};
  }
  if (has("squared_norm_kernel")) {
    return {array(0, value_bytes * argument<size_t>(arguments, 1), false), array(2, sizeof(double), true)};
  }
  return {};
}

cudaError_t launch(const void* function, dim3 grid, dim3 block, void** arguments, cudaStream_t stream) {
  dry::count("launches");
  const char* name = name_of(function);
  const dry::Uses uses = own_uses(name, arguments);
  static const char* const faulty = std::getenv("DRY_CUDA_FAULTY");
  if (faulty != nullptr && std::string_view(name).find(faulty) != std::string_view::npos)
    dry::spoil_read_back();
  uses.empty() ? dry::trace_operator_kernel(stream, name) : dry::trace(stream, "kernel", name, uses);
  for (const dry::Use& use : uses) {
    if (use.bytes > 0 && !dry::on_device(use.start, use.bytes)) return dry::fail(cudaErrorIllegalAddress);
  }
  const auto within = [](size_t value, size_t most) { return value >= 1 && value <= most; };
  const bool valid = within(grid.x, INT32_MAX) && within(grid.y, 65535) && within(grid.z, 65535) &&
                     within(size_t{block.x} * block.y * block.z, 1024);
  return valid ? cudaSuccess : dry::fail(cudaErrorInvalidConfiguration);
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

// What nvcc emits for a file of kernels, and for <<<...>>>.
void** __cudaRegisterFatBinary(void*) { return dry::new_handle<void**>(); }

void __cudaRegisterFunction(void**, const void* function, char*, const char* name) {
  name_of(function) = name;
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
