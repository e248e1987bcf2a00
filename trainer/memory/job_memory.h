#pragma once

#include <string>

#include "runtime/device.h"
#include "runtime/job.h"
#include "trainer/memory/margins.h"

namespace strain {

// The available memory of the ranks that have the least. All ranks plan for these figures, because a step
// must have the same number of passes on every rank.
struct JobMemory {
  AvailableMemory available;
  MemorySizes sizes;
  int node_ranks = 1;     // the size of the largest equal groups of ranks that each lie within a node
  Backend backend;        // the worst case for memory, if the ranks' devices differ
  std::string gpu_text;   // for messages: "NVIDIA A100 at 0000:07:00.0 has 39.1 GiB free"
  std::string host_text;  // "the job's --mem (8.0 GiB, with 2 ranks on the node) leaves it 3.9 GiB"
  bool host_limit_is_ulimit = false;
};

// Returns the same result on every rank. Every rank must call it, outside Job::together.
JobMemory measure_job_memory(Job& job, const Device& device, DType precision);

}  // namespace strain
