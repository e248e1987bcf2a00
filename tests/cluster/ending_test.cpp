// Tests how a step ends when one of its tasks exits.
#include "tests/cluster/script.h"
#include "tests/support/catch.h"

using namespace strain::test;

namespace {

// Runs four ranks. Rank 3 runs the shell code `death`, and the rest run `others`. A step that had to wait for
// KillWait would miss the deadline.
Outcome run_until(const Cluster& cluster, const std::string& options, const std::string& death,
                  const std::string& others) {
  return cluster.run(
      words("srun -N2 --ntasks-per-node=2 " + options) +
          Command{"sh", "-c", "if [ $RANK = 3 ]; then sleep 0.5; " + death + "; fi; " + others},
      {.deadline = std::chrono::seconds(30)});
}

}  // namespace

TEST_CASE("a rank that dies is named, and ends the step even if the others ignore SIGTERM") {
  const Cluster cluster({.slurm_conf = "KillWait=40\nKillOnBadExit=1"});
  const Outcome crash = run_until(cluster, "--deepspeed", "kill -SEGV $$", "trap '' TERM; sleep 600");
  CHECK(crash.status != 0);
  CHECK_THAT(crash.err, has("first failure: rank 3 on node n2 (host host2) was killed by signal 11"));
  CHECK(occurrences(crash.err, "first failure") == 1);
  CHECK_THAT(last_line(crash.err),
             has("the step failed: rank 3 on node n2 (host host2) was killed by signal 11"));

  const Outcome error = run_until(cluster, "--deepspeed", "exit 7", "sleep 600");
  CHECK(error.status != 0);
  CHECK_THAT(error.err, has("first failure: rank 3 on node n2 (host host2) exited with status 7"));

  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  CHECK(occurrences(run_until(cluster, "--deepspeed -K0", "exit 7", "sleep 3.5; echo lived").out, "lived") ==
        3);

  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("an explicit -K does not wait for KillWait") {
  const Cluster cluster({.slurm_conf = "KillWait=40"});
  const Outcome outcome = run_until(cluster, "--deepspeed -K", "exit 7", "trap '' TERM; sleep 600");
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.err, has("first failure: rank 3 on node n2 (host host2) exited with status 7"));
}

TEST_CASE("an exit with status 75 is not a failure, and the other ranks get time to save") {
  const Cluster cluster;
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    const Outcome outcome = run_until(cluster, launch_method, "exit 75", "sleep 3.5; echo saved; exit 75");
    CHECK(outcome.status == 75);
    CHECK(occurrences(outcome.out, "saved") == 3);
    CHECK_THAT(outcome.err, !has("first failure"));
  }
}

TEST_CASE("strainctl exec ends the step when a rank dies, without -K") {
  const Cluster cluster({.plugin = false, .slurm_conf = "KillWait=40"});
  const Outcome crash = run_until(cluster, with_exec(), "kill -SEGV $$", "trap '' TERM; sleep 600");
  CHECK(crash.status != 0);
  CHECK_THAT(crash.err, has("n2: task 3: Segmentation fault"));
  CHECK(occurrences(crash.err, "first failure: rank 3 on node n2 (host host2) was killed by signal 11") == 1);
  CHECK(run_until(cluster, with_exec(), "exit 7", "sleep 1; exit 3").status == 7);

  const Outcome refused = cluster.run(words("srun -N2 -n3 --gres=gpu:1 " + with_exec() + " sleep 600"),
                                      {.deadline = std::chrono::seconds(30)});
  CHECK(occurrences(refused.err, "2 tasks but 1 GPU") == 1);
}

TEST_CASE("strainctl exec passes input and signals on, each once, and can be told to keep going", "[full]") {
  const Cluster cluster({.plugin = false});
  const std::string counts = R"(
      trap 'echo signal' USR1; read -r line; echo "$line"; sleep 1
      kill -USR1 $SLURM_TASK_PID; sleep 1 & wait; wait
      [ $RANK = 1 ] || scancel -s USR1 $SLURM_JOB_ID
      (trap '' USR1; exec sleep 3) & wait; wait; exit 0)";
  const Outcome outcome =
      cluster.run(words("srun -N2 " + with_exec() + " sh -c") + Command{counts}, {.input = "typed\n"});
  CHECK(occurrences(outcome.out, "typed") == 2);
  CHECK(occurrences(outcome.out, "signal") == 4);

  const std::string keep_going = "--export=ALL,SLURM_KILL_BAD_EXIT=0 " + with_exec();
  CHECK(occurrences(run_until(cluster, keep_going, "exit 7", "sleep 3.5; echo lived").out, "lived") == 3);
}
