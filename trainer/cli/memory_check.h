#pragma once

#include "runtime/device.h"
#include "runtime/job.h"
#include "trainer/data/dataset.h"
#include "trainer/memory/needs.h"

namespace strain {

// Before the engine allocates. With `enforce`, fails the job if a batch of average records would not fit the
// GPU or the job's memory, and warns if only one of the longest would not. Returns what those leave this rank
// of the host's memory. Every rank must call it.
int64_t check_memory(Job& job, const Device& device, const Model& model, const Settings& settings,
                     const Dataset& training, const Dataset* held_out, int64_t evaluation_batch_size,
                     bool enforce);

}  // namespace strain
