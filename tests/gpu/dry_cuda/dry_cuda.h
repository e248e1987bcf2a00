// A stand-in for the CUDA runtime, cuBLAS and NCCL, for LD_PRELOAD. Kernels and collectives are checked and
// counted, not run. A call that is not covered reaches the real library, which has no device. See
// docs/gpu.md.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace dry {

constexpr size_t kDeviceBytes = size_t{40} << 30;

// Adds to a total. At exit the totals are appended, as a line of JSON, to the file that DRY_CUDA_TOTALS
// names.
void count(std::string_view total, size_t amount = 1);

using Totals = std::map<std::string, size_t, std::less<>>;
Totals totals();
std::string json_line(const Totals& totals);

// Whether all of the range lies in one allocation of the device.
bool on_device(const void* start, size_t bytes = 1);
bool is_pinned(const void* start);

// The next copy to the host from `start` finds this value in every fp64 element, where others find zeros.
void script_read_back(const void* start, double value);

// The next copy to the host, from anywhere, finds NaNs.
void spoil_read_back();

// Returns `error`, and keeps it for cudaGetLastError.
cudaError_t fail(cudaError_t error);

// A distinct value for an opaque pointer type.
template <class Handle>
Handle new_handle() {
  static std::atomic<uintptr_t> last = 0x1000;
  return reinterpret_cast<Handle>(last += 0x10);  // NOLINT(performance-no-int-to-ptr)
}

inline std::string number(const void* pointer) {
  return std::to_string(reinterpret_cast<uintptr_t>(pointer));
}

}  // namespace dry

// Entry points that ignore their arguments and succeed. The assembler name sidesteps the real declaration.
#define DRY_ENTRY(name)                       \
  extern "C" int dry_##name() __asm__(#name); \
  int dry_##name()
#define SUCCEEDS(name)          \
  DRY_ENTRY(name) { return 0; } \
  static_assert(true)
