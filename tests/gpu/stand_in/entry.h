// Helpers for the functions that replace those of CUDA, cuBLAS and NCCL.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace stand_in {

// Returns `error`, and keeps it for cudaGetLastError.
cudaError_t fail(cudaError_t error);

// Ends the process over something that a real GPU would get wrong, or that the stand-in cannot do.
[[noreturn]] inline void give_up(const std::string& reason) {
  std::fprintf(stderr, "stand-in GPU: %s\n", reason.c_str());
  std::abort();
}

// Returns the number in an environment variable, or `usual` if it is not set.
inline size_t setting(const char* name, size_t usual) {
  const char* given = std::getenv(name);
  return given == nullptr ? usual : std::stoull(given);
}

// Returns a new, distinct value of an opaque pointer type.
template <class Handle>
Handle new_handle() {
  static std::atomic<uintptr_t> last = 0x1000;
  return reinterpret_cast<Handle>(last += 0x10);  // NOLINT(performance-no-int-to-ptr)
}

inline std::string number(const void* pointer) {
  return std::to_string(reinterpret_cast<uintptr_t>(pointer));
}

// Returns the single global object of type T. It is never destroyed, because other libraries call the
// stand-in from their own static destructors.
template <class T>
T& the() {
  static T* const one = new T;
  return *one;
}

}  // namespace stand_in

// Defines an entry point that ignores its arguments. The assembler name sidesteps the real declaration.
#define ENTRY(name)                                \
  extern "C" int stand_in_##name() __asm__(#name); \
  int stand_in_##name()
#define SUCCEEDS(name)      \
  ENTRY(name) { return 0; } \
  static_assert(true)
