#pragma once

#include <string>

#include "runtime/communicator.h"
#include "runtime/job.h"
#include "trainer/config/flags.h"

namespace strain {

// This start's line of runs.jsonl. Every rank must call it.
std::string describe_start(Job& job, const Device& device, const Communicator& communicator,
                           const TrainFlags& flags, const Settings& settings, int64_t total_steps);

}  // namespace strain
