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
// The kinds kernel, copy and collective are work, and so is opaque, a kernel whose buffers are not known. The
// other kinds mark a moment:
//
//     connect   NCCL takes memory
//     measure   the program asks how much memory is free
//     poll      the next block is no call that waits, but a run of queries
//     step      a step has ended, as dry_meter sees it
//     operator  an ATen operator has returned, as dry_operators describes it
//
// With DRY_CUDA_TRACE_AFTER=N and dry_meter, the trace begins when step N ends.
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

// Marks the end of a step, and flushes the file.
void trace_step();

// Calls `start` when the trace begins, which may be at once. Only one function can wait for that.
void when_trace_begins(void (*start)());

// Returns how many pieces of work with known buffers this thread has issued.
size_t issued();

// Returns how many kernels and copies this thread has issued.
size_t launched();
bool has_launched_kernels();

}  // namespace stand_in
