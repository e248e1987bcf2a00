#pragma once

#include <string>

#include "runtime/communicator.h"
#include "runtime/job.h"
#include "trainer/cli/origin.h"

namespace strain {

// The versions, and a digest of the program.
std::string describe_build();

// The highest learning rate, and the first update that has it.
struct Peak {
  double rate = 0;
  int64_t update = 1;
};

Peak peak_of(const Schedule& schedule, int64_t total_steps);

// This start's line of runs.jsonl. Every rank must call it.
std::string describe_start(Job& job, const Device& device, const Communicator& communicator,
                           const TrainFlags& flags, const Settings& settings, int64_t total_steps,
                           const Origin& origin);

}  // namespace strain
