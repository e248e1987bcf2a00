// Converts between a rank's estimated needs and the hardware to ask for. The difference is a margin for the
// estimate's error, plus the memory of the process itself.
#pragma once

#include <string>

#include "trainer/memory/needs.h"

namespace strain {

// These return a GPU size and a node memory size that are sure to be enough.
int64_t gpu_bytes(const MemoryNeeds& needs, const Scenario& scenario);
int64_t node_bytes(const MemoryNeeds& needs, bool on_gpu, int node_ranks);

// The whole memory of a GPU, and one rank's share of its node's. A size that is not known has no limit.
struct MemorySizes {
  int64_t gpu_bytes = INT64_MAX;
  int64_t host_bytes = INT64_MAX;
};

// This is the inverse. It returns whether memory of these sizes is sure to be enough.
bool fits_sizes(const MemoryNeeds& needs, const Scenario& scenario, const MemorySizes& sizes);

// Returns the largest estimate that fits the host's share of these sizes.
int64_t usable_host_bytes(const MemorySizes& sizes, bool on_gpu);

// Returns whether the needs leave their margin of the memory that was available at start-up.
bool fits_with_margin(const MemoryNeeds& needs, bool on_gpu, const AvailableMemory& available);

// Returns the largest estimate that fits in `free_bytes`. It subtracts only the margin, so use it when the
// process has already taken its own memory.
int64_t minus_margin(int64_t free_bytes);

// Returns an estimate plus the most that it may fall short by.
int64_t plus_margin(int64_t bytes);

// Returns the most activation memory that a pass may be planned to use, given the state in `needs` and the
// memory that was available at start-up. The state's size is exact, so the margin covers only the activations
// and what libraries allocate later. The result may be negative.
int64_t safe_pass_bytes(const MemoryNeeds& needs, bool on_gpu, const AvailableMemory& available);

// Returns the bytes that are kept free for what libraries allocate after the memory check.
int64_t late_allocation_bytes(bool on_gpu);

// Formats a size for Slurm's --mem and rounds it up, such as "1300M" or "48G".
std::string mem_option(int64_t bytes);

}  // namespace strain
