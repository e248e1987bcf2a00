// Device memory is reserved but unreadable, so host code that touches it crashes, as it would on a GPU.
// Whatever is copied back from it is zero, unless it was scripted.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "tests/gpu/dry_cuda/dry_cuda.h"
#include "tests/gpu/dry_cuda/trace.h"
#include "trainer/zero/votes.h"

namespace {

class Regions {
 public:
  void insert(void* start, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    sizes_[static_cast<const char*>(start)] = bytes;
    total_ += bytes;
  }

  size_t erase(void* start) {
    const std::scoped_lock lock(mutex_);
    const auto region = sizes_.extract(static_cast<const char*>(start));
    const size_t bytes = region ? region.mapped() : 0;
    total_ -= bytes;
    return bytes;
  }

  bool holds(const void* start, size_t bytes = 1) {
    const std::scoped_lock lock(mutex_);
    const auto* first = static_cast<const char*>(start);
    auto region = sizes_.upper_bound(first);
    if (region == sizes_.begin()) return false;
    --region;
    return first + bytes <= region->first + region->second;
  }

  size_t total() const { return total_; }

 private:
  std::mutex mutex_;
  std::map<const char*, size_t> sizes_;
  std::atomic<size_t> total_ = 0;
};

// Never destroyed: other libraries call in from their own static destructors.
Regions& device_memory() {
  static auto* one = new Regions;
  return *one;
}

Regions& pinned_memory() {
  static auto* one = new Regions;
  return *one;
}

cudaError_t allocate(Regions& regions, void** start, size_t bytes, int protection) {
  *start = nullptr;
  if (bytes == 0) return cudaSuccess;
  void* mapped = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return dry::fail(cudaErrorMemoryAllocation);
  regions.insert(mapped, bytes);
  *start = mapped;
  return cudaSuccess;
}

cudaError_t release(Regions& regions, void* start) {
  if (const size_t bytes = regions.erase(start)) munmap(start, bytes);
  return cudaSuccess;
}

// A real copy is asynchronous only from and to pinned memory, so the two kinds are counted apart.
void count_transfer(const std::string& total, const void* host, size_t bytes) {
  dry::count((pinned_memory().holds(host, bytes) ? "pinned_" : "pageable_") + total, bytes);
}

// Only the thread that issues work sets and reads it.
thread_local struct {
  const void* start;
  double value;
} scripted;
thread_local bool spoilt = false;

void read_back(void* to, const void* from, size_t bytes) {
  std::memset(to, std::exchange(spoilt, false) ? 0xff : 0, bytes);
  if (from != scripted.start) return;
  // No rank votes to save or to stop. Sums with no room for votes are not a step's.
  const size_t count = bytes / sizeof(double), votes = std::tuple_size_v<strain::Votes>;
  std::fill_n(static_cast<double*>(to), count > votes ? count - votes : count, scripted.value);
  scripted = {};
}

cudaError_t copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  const bool to_device = dry::on_device(to);
  const bool from_device = dry::on_device(from);
  if ((to_device && !dry::on_device(to, bytes)) || (from_device && !dry::on_device(from, bytes))) {
    return dry::fail(cudaErrorInvalidValue);
  }
  const char* direction = to_device == from_device ? "within" : to_device ? "upload" : "download";
  dry::trace(stream, "copy", direction, {{from, bytes}, {to, bytes, true}});
  if (to_device && from_device) {
    dry::count("device_copies");
    dry::count("device_copy_bytes", bytes);
  } else if (to_device) {
    count_transfer("upload_bytes", from, bytes);
  } else if (from_device) {
    count_transfer("download_bytes", to, bytes);
    read_back(to, from, bytes);
  } else {
    std::memmove(to, from, bytes);
  }
  return cudaSuccess;
}

cudaError_t fill(void* start, size_t bytes, cudaStream_t stream) {
  dry::count("launches");
  dry::trace(stream, "kernel", "memset", {{start, bytes, true}});
  return bytes == 0 || dry::on_device(start, bytes) ? cudaSuccess : dry::fail(cudaErrorInvalidValue);
}

}  // namespace

bool dry::on_device(const void* start, size_t bytes) { return device_memory().holds(start, bytes); }
bool dry::is_pinned(const void* start) { return pinned_memory().holds(start); }
void dry::script_read_back(const void* start, double value) { scripted = {start, value}; }
void dry::spoil_read_back() { spoilt = true; }

SUCCEEDS(cudaMemcpyToSymbol);

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  if (device_memory().total() + size > dry::kDeviceBytes) return dry::fail(cudaErrorMemoryAllocation);
  int device = 0;
  cudaGetDevice(&device);
  dry::count("allocated_bytes_on_" + std::to_string(device), size);
  return allocate(device_memory(), devPtr, size, PROT_NONE);
}

cudaError_t cudaFree(void* devPtr) {
  cudaDeviceSynchronize();
  return release(device_memory(), devPtr);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = dry::kDeviceBytes;
  *free = *total - device_memory().total();
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) {
  return allocate(pinned_memory(), pHost, size, PROT_READ | PROT_WRITE);
}

cudaError_t cudaFreeHost(void* ptr) { return release(pinned_memory(), ptr); }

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

cudaError_t cudaMemset(void* devPtr, int, size_t count) { return fill(devPtr, count, nullptr); }
cudaError_t cudaMemsetAsync(void* devPtr, int, size_t count, cudaStream_t stream) {
  return fill(devPtr, count, stream);
}

}  // extern "C"
