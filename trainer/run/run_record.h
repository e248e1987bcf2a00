#pragma once

#include <string>

#include "runtime/communicator.h"
#include "runtime/job.h"
#include "trainer/run/start_point.h"

namespace strain {

// The versions, and a digest of the program.
std::string describe_build();

// This start's line of runs.jsonl. Every rank must call it.
std::string describe_start(Job& job, const Device& device, const Communicator& communicator,
                           const TrainFlags& flags, const Settings& settings, const RunState& run,
                           const Origin& origin);

}  // namespace strain
