// Between what a rank needs and the hardware to ask for lie the estimate's error and the process itself.
#pragma once

#include <string>

#include "trainer/memory/needs.h"

namespace strain {

// The size of a GPU, and the memory of a node, that are sure to do.
int64_t gpu_bytes(const Needs& needs, int ranks);
int64_t node_bytes(const Needs& needs, bool on_gpu, int node_ranks);

// Their inverses: the most that a rank's needs may be.
int64_t room_on_gpu(int64_t total_bytes, int ranks);
int64_t room_on_node(int64_t total_bytes, bool on_gpu, int node_ranks);

// The same where the process has already taken its part.
int64_t with_margin(int64_t free_bytes);

// An estimate with the most that it may be short by.
int64_t with_error(int64_t bytes);

// The most activation bytes that a pass may be planned for, beside the state of `needs`, in a room that was
// measured at the start. The state's size is exact, so the margin is only for the estimate of activations and
// for what the libraries allocate later. It may be negative.
int64_t safe_pass_bytes(const Needs& needs, bool on_gpu, const Room& room);

// What is kept free for the libraries.
int64_t late_allocation_bytes(bool on_gpu);

// Rounded up, as Slurm's --mem takes it: "1300M", "48G".
std::string mem_option(int64_t bytes);

}  // namespace strain
