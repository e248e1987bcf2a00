// Tests the stand-in's own NCCL, between real processes.
#include "tests/distributed/outcomes.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

// Returns what the three ranks of a scenario print.
std::string said_in(const Command& scenario, const Command& variables = {}) {
  const Command computing{"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/computing_cuda.so").string()};
  return run_ok(mpirun(3) + computing + variables + rank_program("nccl_probe") + scenario).out;
}

}  // namespace

TEST_CASE("each of NCCL's operations gives its values, and a sum is rounded at each rank of the ring") {
  CHECK(said_in({"values"}) == "right\nright\nright\n");
}

TEST_CASE("ranks that issue different operations, counts or types are told so") {
  const auto [argument, issued] = GENERATE(table<std::string, std::string>(
      {{"operation", "all_gather/4/fp32"}, {"count", "all_reduce/2/fp32"}, {"type", "all_reduce/4/fp16"}}));
  CHECK_THAT(said_in({"disagree", argument}),
             has("The ranks disagree") && has(issued) && has("all_reduce/4/fp32"));
}

TEST_CASE("a lost peer is a remote error, and its collective blocks until it is aborted") {
  CHECK(occurrences(said_in({"lose-a-peer"}), "remote process exited") == 2);
  CHECK(said_in({"abort-alone"}) == "free\nfree\nfree\n");
}

TEST_CASE("NCCL takes memory when an algorithm is first used, and fails if there is none") {
  CHECK(occurrences(said_in({"fill-memory"}, {"FAKE_GPU_MEMORY=210000000"}), "out of memory") == 3);
}

}  // namespace strain::test
