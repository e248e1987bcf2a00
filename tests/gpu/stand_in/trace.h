// Writes everything that the GPU is asked to do, in order, to the file that DRY_CUDA_TRACE names. A line is
//
//     THREAD STREAM KIND NAME [r|w device|pinned|pageable ADDRESS BYTES]...
//
// The main thread and the default stream are 0. These kinds name an event:
//
//     record    the event now stands for the stream's work so far
//     wait      the stream's later work comes after the event
//     block     the thread does not go on until the event has passed
//
// The kinds kernel, copy and collective are work, and so is opaque, a kernel whose buffers are not known. Two
// more kinds mark a moment: connect, when NCCL takes memory, and measure, when the program asks how much
// memory is free.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string_view>
#include <vector>

namespace stand_in {

struct Use {
  const void* start;
  size_t bytes;
  bool writes = false;
};

using Uses = std::vector<Use>;

void trace(cudaStream_t stream, std::string_view kind, std::string_view name, const Uses& uses = {});

// The trace assumes that a kernel uses the tensors of the innermost ATen operator that its thread is in.
void enter_operator(Uses tensors);
void leave_operator();
void trace_operator_kernel(cudaStream_t stream, std::string_view name);

// Returns how many pieces of work this thread has issued.
size_t issued();
bool has_launched_kernels();

}  // namespace stand_in
