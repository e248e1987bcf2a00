// Preloaded before the dry stand-in (dry_cuda.so), this replaces its eight GPUs with those that the task can
// really open.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>

#include "tests/machine/guest_gpus.h"

using strain::test::visible_gpus;

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(visible_gpus().size());
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  *prop = {};
  prop->major = 8;
  std::snprintf(prop->name, sizeof prop->name, "emulated GPU");
  visible_gpus().at(device).copy(prop->uuid.bytes, sizeof prop->uuid.bytes);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  std::snprintf(pciBusId, len, "%s", visible_gpus().at(device).c_str());
  return cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* pciBusId) {
  const std::vector<std::string> gpus = visible_gpus();
  *device = static_cast<int>(std::ranges::find(gpus, pciBusId) - gpus.begin());
  return *device < std::ssize(gpus) ? cudaSuccess : cudaErrorInvalidDevice;
}

}  // extern "C"
