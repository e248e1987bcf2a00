// Tests failures of NCCL. The real host code runs on a stand-in GPU on each of two nodes.
#include "tests/cluster/probe.h"
#include "tests/distributed/outcomes.h"

namespace strain::test {
namespace {

// Rank 1 is the one that misbehaves, and the deadline is 3 s. See stuck_nccl.cpp for the modes.
Outcome run_stuck(const Cluster& cluster, const std::string& mode, const std::string& scenario) {
  const std::string folder = build_dir() / "tests/lib/";
  const Command env{"env", "LD_PRELOAD=" + folder + "stuck_nccl.so:" + folder + "dry_cuda.so",
                    "STUCK_NCCL=" + mode, "CONNECT_MS=6000", "FAULT_SCRIPT=true"};
  return cluster.run(words("srun -N2 --mpi=pmix") + env + probe({scenario, "1", "3"}),
                     {.deadline = std::chrono::seconds(60)});
}

std::string message_of(const Cluster& cluster, const std::string& mode, const std::string& scenario) {
  return only_message(run_stuck(cluster, mode, scenario));
}

}  // namespace

TEST_CASE("a collective that is stuck on the GPU names the rank that has not issued it") {
  CHECK_THAT(message_of(Cluster(), "run", "stall-midway"),
             has("all-reduce has waited 3 s for rank 1 on host2 (running, but has not joined it)"));
}

TEST_CASE("a peer's own failure is reported in place of NCCL's error about that peer") {
  const Cluster cluster;
  CHECK_THAT(message_of(cluster, "error", "stall-midway"),
             has("rank 0 on host1: NCCL could not finish a collective"));
  CHECK(message_of(cluster, "error", "throw-midway") == "rank 1 on host2: the disk is on fire.");
  CHECK_THAT(message_of(cluster, "error", "die-midway"), has("rank 1 on host2 has died"));
}

TEST_CASE("a CUDA call that blocks the monitor's thread does not stop the deadline") {
  CHECK_THAT(message_of(Cluster(), "query", "stall-midway"),
             has("all-reduce has waited 3 s for rank 1 on host2 (running, but has not joined it)"));
}

TEST_CASE("GPUs that all hang between two collectives end the job") {
  CHECK_THAT(message_of(Cluster(), "compute", "compute"),
             has(": the GPU's work has made no progress for 3 s"));
}

TEST_CASE("the monitor tells a driver that hangs from a GPU that has nothing to do", "[full]") {
  const Cluster cluster;
  CHECK_THAT(message_of(cluster, "driver", "compute"), has(": the GPU's work has made no progress for 3 s"));
  CHECK(run_stuck(cluster, "", "rest").status == 0);
}

TEST_CASE("every other call that can block the monitor or NCCL shutdown has a deadline", "[full]") {
  const Cluster cluster;
  for (const char* mode : {"select", "state"}) {
    CAPTURE(mode);
    CHECK_THAT(message_of(cluster, mode, "script-midway"),
               has("all-reduce has waited 3 s, though every rank"));
  }
  for (const char* mode : {"drain", "destroy"}) {
    CAPTURE(mode);
    CHECK_THAT(message_of(cluster, mode, "finish"), has("NCCL shutdown has waited 6 s, though every rank"));
  }
}

TEST_CASE("the job ends even if a CUDA call blocks during the clean-up after a failure", "[full]") {
  const Cluster cluster;
  CHECK_THAT(message_of(cluster, "abort", "throw-at-the-end"), has("NCCL shutdown has waited 6 s"));
  CHECK_THAT(message_of(cluster, "unpin", "throw-at-the-end"), has("the GPU's work has made no progress"));
  const Command env{"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/stuck_nccl.so").string(),
                    "STUCK_NCCL=exit"};
  CHECK_THAT(only_error(run(env + Command{build_dir() / "bin/strain", "train", "--no_such_flag"})),
             has("no_such_flag"));
}

TEST_CASE("NCCL has a deadline wherever it can wait", "[full]") {
  const Cluster cluster;
  CHECK_THAT(message_of(cluster, "start", "script-midway"),
             has("NCCL initialization has waited 6 s, though every rank has joined it") &&
                 has("NCCL_SOCKET_IFNAME"));
  CHECK_THAT(message_of(cluster, "issue", "stop-midway"),
             has("all-reduce has waited 3 s for rank 1 on host2 (no answer"));
  CHECK_THAT(
      message_of(cluster, "run", "script-midway"),
      has("all-reduce has waited 3 s, though every rank has joined it. A GPU or the network is stuck"));
}

TEST_CASE("two ranks that Slurm gives one GPU are refused, by name", "[full]") {
  const Command dry{"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/dry_cuda.so").string(),
                    "STRAIN_GPU=0000:01:00.0"};
  CHECK_THAT(only_error(Cluster().run(words("srun -N2 -n3 -m cyclic --mpi=pmix") + dry + probe({"device"}))),
             has("rank 2 on host1: this rank and rank 0 would share"));
}

}  // namespace strain::test
