// The stand-in has eight GPUs, at 0000:01:00.0 to 0000:08:00.0, whatever CUDA_VISIBLE_DEVICES says.
// FAKE_GPU_DRIVER=11040 gives them an older driver.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/model.h"

namespace {

constexpr int kDevices = 8;

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

int driver_version() { return static_cast<int>(stand_in::setting("FAKE_GPU_DRIVER", CUDART_VERSION)); }

cudaDeviceProp properties_of(int device) {
  const stand_in::Model& model = stand_in::model();
  cudaDeviceProp p{};
  std::snprintf(p.name, sizeof p.name, "stand-in %s", model.name);
  // The nodes of a test cluster may share a host name.
  if (const char* node = std::getenv("SLURMD_NODENAME"))
    std::snprintf(p.uuid.bytes, sizeof p.uuid.bytes - 1, "%s", node);
  p.uuid.bytes[sizeof p.uuid.bytes - 1] = static_cast<char>(device);
  p.pciBusID = device + 1;
  p.major = model.capability / 10;
  p.minor = model.capability % 10;
  p.totalGlobalMem = model.memory_bytes;
  p.multiProcessorCount = model.multiprocessors;
  p.warpSize = 32;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxBlocksPerMultiProcessor = 32;
  p.maxGridSize[0] = INT32_MAX;
  p.maxGridSize[1] = p.maxGridSize[2] = 65535;
  p.regsPerBlock = p.regsPerMultiprocessor = 65536;
  p.sharedMemPerBlock = 48 << 10;
  p.sharedMemPerBlockOptin = model.shared_bytes - 1024;
  p.sharedMemPerMultiprocessor = model.shared_bytes;
  p.l2CacheSize = model.cache_bytes;
  return p;
}

size_t attribute_of(const cudaDeviceProp& p, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return p.major;
    case cudaDevAttrComputeCapabilityMinor:
      return p.minor;
    case cudaDevAttrMultiProcessorCount:
      return p.multiProcessorCount;
    case cudaDevAttrWarpSize:
      return p.warpSize;
    case cudaDevAttrMaxThreadsPerBlock:
      return p.maxThreadsPerBlock;
    case cudaDevAttrMaxGridDimX:
      return p.maxGridSize[0];
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return p.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return p.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return p.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return p.sharedMemPerMultiprocessor;
    default:
      return 0;
  }
}

}  // namespace

cudaError_t stand_in::fail(cudaError_t error) { return last_error = error; }

SUCCEEDS(cuInit);
SUCCEEDS(cuCtxSetCurrent);

extern "C" {

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = driver_version();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (driver_version() / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return stand_in::fail(cudaErrorInvalidDevice);
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  *prop = properties_of(device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  *value = static_cast<int>(attribute_of(properties_of(device), attr));
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  std::snprintf(pciBusId, len, "0000:%02x:00.0", device + 1);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* pciBusId) {
  int bus = 0;
  if (std::sscanf(pciBusId, "0000:%d:00.0", &bus) != 1 || bus < 1 || bus > kDevices)
    return stand_in::fail(cudaErrorInvalidDevice);
  *device = bus - 1;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  *funcPtr = dlsym(RTLD_DEFAULT, symbol);
  if (*funcPtr == nullptr) *funcPtr = reinterpret_cast<void*>(+[] { return CUDA_ERROR_NOT_SUPPORTED; });
  if (driverStatus != nullptr) *driverStatus = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  static auto* context = stand_in::new_handle<CUcontext>();
  *pctx = context;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}

}  // extern "C"
