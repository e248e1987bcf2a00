#pragma once

#include <string>
#include <vector>

#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/job.h"
#include "trainer/selftest/speed.h"

namespace strain::selftest {

struct Timing {
  std::string name;
  SpeedVerdict verdict;
};

// Times a matrix product and copies on each rank, and transfers between pairs of ranks, and compares each
// with its peers. Every rank must call it, and all get the same result.
std::vector<Timing> compare_speeds(Job& job, Device& device, Communicator& ranks);

}  // namespace strain::selftest
