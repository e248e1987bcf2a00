// Runs a hidden test case of engine_test as the ranks of an MPI job.
#pragma once

#include "runtime/device.h"
#include "runtime/job.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/launch.h"
#include "tests/unit/compute/stress.h"

namespace strain::test {

// This process as one rank of the job (`all`), and as a job of its own (`self`).
struct Ranks {
  std::unique_ptr<Job> job = join_job(), alone = single_rank_job();
  std::unique_ptr<Device> device = open_host_device();
  std::unique_ptr<Communicator> all = poisoning(connect(*job, *device)), self = connect(*alone, *device);
};

inline void run_as_ranks(int ranks, const std::string& test,
                         const Command& program = {build_dir() / "tests/bin/engine_test"}) {
  const RunOptions options{.environment = {{"OMP_NUM_THREADS", "1"}, {"TSAN_OPTIONS", "detect_deadlocks=0"}},
                           .deadline = std::chrono::minutes(10)};
  CHECK_THAT(run_ok(mpirun(ranks) + program + Command{test}, options).out, has("All tests passed"));
}

}  // namespace strain::test
