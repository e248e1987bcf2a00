// Replaces CUDA's functions for device memory, pinned host memory, and the copies between them.
#include "tests/gpu/stand_in/api/memory.h"

#include <sys/mman.h>

#include <string>

#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/model.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/gpu/stand_in/trace.h"

using stand_in::device_memory;
using stand_in::pinned_memory;

namespace {

thread_local bool leaves_untouched = false;

cudaError_t allocate(stand_in::Regions& regions, void** start, size_t bytes, int protection) {
  *start = nullptr;
  if (bytes == 0) return cudaSuccess;
  void* mapped = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return stand_in::fail(cudaErrorMemoryAllocation);
  if (!leaves_untouched) stand_in::device::prepare_memory(mapped, bytes);
  regions.insert(mapped, bytes);
  *start = mapped;
  return cudaSuccess;
}

cudaError_t release(stand_in::Regions& regions, void* start) {
  if (const size_t bytes = regions.erase(start)) munmap(start, bytes);
  return cudaSuccess;
}

// A real copy is asynchronous only from and to pinned memory, so the two kinds are counted apart.
void count_transfer(const std::string& total, const void* host, size_t bytes) {
  stand_in::count((pinned_memory().holds(host, bytes) ? "pinned_" : "pageable_") + total, bytes);
}

cudaError_t copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  const bool to_device = stand_in::on_device(to);
  const bool from_device = stand_in::on_device(from);
  if ((to_device && !stand_in::on_device(to, bytes)) || (from_device && !stand_in::on_device(from, bytes))) {
    return stand_in::fail(cudaErrorInvalidValue);
  }
  const char* direction = to_device == from_device ? "within" : to_device ? "upload" : "download";
  stand_in::trace(stream, "copy", direction, {{from, bytes}, {to, bytes, true}});
  if (to_device && from_device) {
    stand_in::count("device_copies");
    stand_in::count("device_copy_bytes", bytes);
  } else if (to_device) {
    count_transfer("upload_bytes", from, bytes);
  } else if (from_device) {
    count_transfer("download_bytes", to, bytes);
  }
  stand_in::device::copy(to, from, bytes, stream);
  return cudaSuccess;
}

cudaError_t fill(void* start, int value, size_t bytes, cudaStream_t stream) {
  stand_in::count("launches");
  stand_in::trace(stream, "kernel", "memset", {{start, bytes, true}});
  if (bytes > 0 && !stand_in::on_device(start, bytes)) return stand_in::fail(cudaErrorInvalidValue);
  stand_in::device::fill(start, value, bytes, stream);
  return cudaSuccess;
}

}  // namespace

cudaError_t stand_in::allocate_untouched(void** start, size_t bytes) {
  leaves_untouched = true;
  const cudaError_t status = cudaMalloc(start, bytes);
  leaves_untouched = false;
  return status;
}

SUCCEEDS(cudaMemcpyToSymbol);

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  if (device_memory().total() + size > stand_in::model().memory_bytes)
    return stand_in::fail(cudaErrorMemoryAllocation);
  int device = 0;
  cudaGetDevice(&device);
  stand_in::count("allocated_bytes_on_" + std::to_string(device), size);
  return allocate(device_memory(), devPtr, size, PROT_NONE);
}

cudaError_t cudaFree(void* devPtr) {
  cudaDeviceSynchronize();
  return release(device_memory(), devPtr);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  stand_in::trace(nullptr, "measure", "free_memory");
  *total = stand_in::model().memory_bytes;
  *free = *total - device_memory().total();
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) {
  return allocate(pinned_memory(), pHost, size, PROT_READ | PROT_WRITE);
}

cudaError_t cudaFreeHost(void* ptr) {
  cudaDeviceSynchronize();
  return release(pinned_memory(), ptr);
}

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned) {
  pinned_memory().insert(ptr, size);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* ptr) {
  pinned_memory().erase(ptr);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  *attributes = {};
  if (device_memory().holds(ptr)) attributes->type = cudaMemoryTypeDevice;
  if (pinned_memory().holds(ptr)) attributes->type = cudaMemoryTypeHost;
  return cudaGetDevice(&attributes->device);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind, cudaStream_t stream) {
  return copy(dst, src, count, stream);
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind) {
  const cudaError_t status = copy(dst, src, count, nullptr);
  cudaStreamSynchronize(nullptr);
  return status;
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) { return fill(devPtr, value, count, nullptr); }

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return fill(devPtr, value, count, stream);
}

}  // extern "C"
