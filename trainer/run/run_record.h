#pragma once

#include <string>

#include "runtime/communicator.h"
#include "runtime/job.h"
#include "trainer/run/start_point.h"

namespace strain {

// Returns the versions of strain and LibTorch, and a digest of the program file.
std::string describe_build();

// Returns this job's line of runs.jsonl. Every rank must call it.
std::string describe_start(Job& job, const Device& device, const Communicator& communicator,
                           const TrainFlags& flags, const Settings& settings, const RunState& run,
                           const StartPoint& start_point);

}  // namespace strain
