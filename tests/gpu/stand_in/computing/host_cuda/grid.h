// Runs a CUDA kernel that was compiled for the host. Blocks are shared out among host threads. The threads of
// one block are fibers, which switch at barriers and shuffles.
#pragma once

#include <vector_types.h>

#include <cstdint>
#include <functional>
#include <vector>

inline thread_local uint3 threadIdx, blockIdx;
inline thread_local uint3 blockDim, gridDim;

namespace stand_in {

// Each thread of a launch calls this. It is the kernel, bound to its arguments.
using KernelThread = std::function<void()>;

// The seed decides the order of the blocks, and of the threads in each.
void run_grid(dim3 grid, dim3 block, const KernelThread& thread, uint64_t seed);

// Returns once every thread of the block that has not ended has called it.
void meet_block();

// Returns the value that lane `source` of this warp gave, once all lanes of `mask` have given theirs.
uint64_t exchange_in_warp(unsigned mask, uint64_t value, unsigned source);

// Returns the calling thread's index in its block.
unsigned thread_in_block();

struct HostKernel {
  const char* tag;  // the mangled name of a type that has the kernel's name in it
  KernelThread (*bind)(void** arguments);
};

// Returns the list of every kernel that the .cu files launch.
std::vector<HostKernel>& host_kernels();

}  // namespace stand_in
