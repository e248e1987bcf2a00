// Preloaded before dry_cuda, this appends a line of JSON to the file DRY_CUDA_STEPS at the end of each
// training step: the totals so far, the clocks, and the peaks of ATen's allocator. A step of strain ends when
// it reads back its one all-reduce in fp64. Any other program calls dry_end_step(), first before it uses
// NCCL. At exit the peaks are added to the process's totals.
#include <c10/core/CachingDeviceAllocator.h>
#include <dlfcn.h>
#include <nccl.h>

#include <cstdlib>
#include <ctime>
#include <fstream>
#include <utility>

#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/trace.h"

namespace {

bool program_ends_steps = false;

// This is the result buffer of the latest all-reduce in fp64, until it is read back.
thread_local std::pair<const void*, size_t> sums;

size_t nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * size_t{1'000'000'000} + time.tv_nsec;
}

stand_in::Totals allocator_peaks() {
  int device = 0;
  cudaGetDevice(&device);
  const auto memory =
      c10::getDeviceAllocator(c10::kCUDA)->getDeviceStats(static_cast<c10::DeviceIndex>(device));
  return {{"peak_allocated_bytes", memory.allocated_bytes.front().peak},
          {"peak_reserved_bytes", memory.reserved_bytes.front().peak}};
}

// The main thread's objects are destroyed first at exit, while ATen's allocator still exists.
thread_local struct PeaksAtExit {
  ~PeaksAtExit() {
    const bool has_allocator = dlopen("libc10_cuda.so", RTLD_NOW | RTLD_NOLOAD) != nullptr;
    if (!has_allocator || !c10::getDeviceAllocator(c10::kCUDA)->initialized()) return;
    for (const auto& [name, bytes] : allocator_peaks()) stand_in::count(name, bytes);
  }
} peaks_at_exit;

[[gnu::constructor]] void await_exit() { static_cast<void>(&peaks_at_exit); }

void write_step() {
  const char* file = std::getenv("DRY_CUDA_STEPS");
  if (file == nullptr) return;
  stand_in::Totals totals = stand_in::totals();
  totals.merge(allocator_peaks());
  totals["clock_ns"] = nanoseconds(CLOCK_MONOTONIC);
  totals["processor_ns"] = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  stand_in::trace_step();
  std::ofstream(file, std::ios::app) << stand_in::json_line(totals);
}

}  // namespace

extern "C" {

void dry_end_step() {
  program_ends_steps = true;
  write_step();
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  static const auto next = reinterpret_cast<decltype(&ncclAllReduce)>(dlsym(RTLD_NEXT, "ncclAllReduce"));
  if (datatype == ncclFloat64 && !program_ends_steps) sums = {recvbuff, count * sizeof(double)};
  return next(sendbuff, recvbuff, count, datatype, op, comm, stream);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  static const auto next = reinterpret_cast<decltype(&cudaMemcpyAsync)>(dlsym(RTLD_NEXT, "cudaMemcpyAsync"));
  if (count > 0 && sums == std::pair(src, count)) {
    sums = {};
    write_step();
  }
  return next(dst, src, count, kind, stream);
}

}  // extern "C"
