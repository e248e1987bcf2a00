// The stand-in GPU is a library for LD_PRELOAD that takes the place of the CUDA runtime, cuBLAS and NCCL. The
// entry points in api/ check, count and trace each call, and then hand its work to the functions below.
// dry/ defines them to run nothing, and computing/ to give real values. A call that api/ does not cover
// reaches the real library, which has no device. See docs/development/stand-in-gpu.md.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>

namespace stand_in::device {

// This is called for each of LibTorch's kernels while its CUDA library loads.
void prepare_for_aten();

// Prepares newly mapped pages. If they are device memory, they cannot be read or written before this call.
void prepare_memory(void* start, size_t bytes);

void copy(void* to, const void* from, size_t bytes, cudaStream_t stream);
void fill(void* start, int value, size_t bytes, cudaStream_t stream);

// Launches one of strain's own kernels. `name` is its mangled name.
void launch_own_kernel(const char* name, dim3 grid, dim3 block, void** arguments, cudaStream_t stream);

// Launches one of ATen's kernels, or a call of cuBLAS.
void launch_library_kernel(const char* name, cudaStream_t stream);

// An event stands for the stream's work up to its latest record. One that was never recorded has passed.
void record(const void* event, cudaStream_t stream);
void wait(cudaStream_t stream, const void* event);
void synchronize(const void* event);
bool has_passed(const void* event);

// Writes the time to `seconds` once the stream has finished its work so far. In a dry run no time passes.
void read_clock(std::atomic<double>& seconds, cudaStream_t stream);

}  // namespace stand_in::device
