// Tests that ranks that save their work on a signal to the whole step get as much time as under plain srun.
#include "tests/cluster/script.h"
#include "tests/support/catch.h"

using namespace strain::test;

namespace {

// Rank 0 saves for longer than a failed step would last, and rank 1 runs `other` first.
//
// The ranks loop, because proctrack/linuxproc signals a shell's children before the shell. After `sleep 60 &
// wait`, the shell would often exit with its sleep, before its own signal had come.
std::string saving_task(const std::string& other = ":", int seconds = 3) {
  return "if [ $SLURM_PROCID = 0 ]; then trap 'trap \"\" TERM USR1; sleep " + std::to_string(seconds) +
         "; echo saved; exit 0' TERM USR1; else " + other +
         "; fi; touch ready$SLURM_PROCID; while :; do sleep 0.2 & wait; done";
}

// The plugin would kill a failed step's ranks after 2 s, and strainctl exec after 7 s.
void check_saved(const Cluster& cluster, const std::string& launch_method, const std::string& other,
                 const std::string& event, const std::string& job_options = "") {
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  const Outcome outcome =
      run_script(cluster, saving_task(other, launch_method == with_plugin() ? 3 : 8),
                 "trap '' TERM HUP; start " + launch_method + "; await ready0 ready1; " + event + "; finish",
                 job_options);
  INFO(launch_method << "; " << other << "; " << event << "\n" << outcome.err);
  CHECK(outcome.out == "saved\n");
  CHECK_THAT(outcome.err, !has("first failure") && !has("the step failed") && !has("did not answer"));
}

}  // namespace

TEST_CASE("a rank keeps its time to save when another dies of a signal to the step") {
  const Cluster cluster({.slurm_conf = "KillOnBadExit=1"});
  check_saved(cluster, with_plugin(), ":", "scancel -s TERM $SLURM_JOB_ID.0");
  check_saved(cluster, with_plugin(), ":", "scancel -s USR1 $SLURM_JOB_ID");
  check_saved(cluster, with_plugin(), "trap 'exit 1' USR1", "kill -USR1 $step");
  check_saved(cluster, with_plugin(), "trap 'kill -ABRT $$' TERM", "scancel -s TERM $SLURM_JOB_ID");
}

TEST_CASE("under strainctl exec too, a rank keeps its time to save") {
  const Cluster cluster;
  check_saved(cluster, with_exec(), ":", "scancel -s TERM $SLURM_JOB_ID.0");
  check_saved(cluster, with_exec(), "trap 'exit 1' USR1", "scancel -s USR1 $SLURM_JOB_ID");
}

TEST_CASE("a cancelled job keeps Slurm's KillWait to save its work") {
  const Cluster cluster({.slurm_conf = "KillWait=60"});
  for (const std::string& launch_method : {with_plugin(), with_exec()})
    check_saved(cluster, launch_method, ":", "scancel $SLURM_JOB_ID");
}

TEST_CASE("a time limit, its warning signal and a preemption leave a rank its time to save", "[full]") {
  const Cluster cluster({.slurm_conf = "KillWait=60\nPreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
                                       "PartitionName=main Nodes=ALL Default=YES GraceTime=60\n"
                                       "PartitionName=urgent Nodes=ALL PriorityTier=2"});
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    check_saved(cluster, launch_method, ":", "scontrol update JobId=$SLURM_JOB_ID EndTime=now+2");
    check_saved(cluster, launch_method, ":", "scontrol update JobId=$SLURM_JOB_ID TimeLimit=5",
                "--signal=USR1@600");
    check_saved(cluster, launch_method, ":",
                "sbatch --quiet -p urgent -N2 --exclusive -o /dev/null --wrap true");
  }
}

TEST_CASE("a crash after a signal that every rank survived ends the step, and so does SIGTERM to one rank") {
  const Cluster cluster({.slurm_conf = "KillWait=300"});
  const std::string task = R"sh(
      trap 'touch signalled$RANK' USR1
      touch ready$RANK
      until [ $RANK = 1 -a -e go ]; do sleep 0.1 & wait; done
      kill -$(cat go) $$)sh";
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    for (const std::string signal : {"11", "15"}) {
      const std::string warning =
          signal == "11" ? "scancel -s USR1 $SLURM_JOB_ID; await signalled0 signalled1; " : "";
      const Outcome outcome = run_script(cluster, task,
                                         ("start " + launch_method + "; await ready0 ready1; ")
                                                 .append(warning)
                                                 .append("echo ")
                                                 .append(signal) +
                                             " >g; mv g go; finish");
      CHECK(outcome.status != 0);
      CHECK_THAT(outcome.err,
                 has("first failure: rank 1 on node n2 (host host2) was killed by signal " + signal));
    }
  }
}

TEST_CASE("no rank is blamed when the whole step is killed, but one is when only its node's processes are") {
  const Cluster cluster({.slurm_conf = "KillWait=1"});
  const std::string task =
      "trap '' TERM; touch ready$RANK; until [ $RANK = 1 -a -e go ]; do sleep 0.1; done; kill -9 0";
  for (const std::string& launch_method : {with_plugin(), with_exec()}) {
    for (const std::string event : {"scancel $SLURM_JOB_ID.0", "scancel $SLURM_JOB_ID"}) {
      const Outcome outcome =
          run_script(cluster, task,
                     ("trap '' TERM HUP; start " + launch_method + "; await ready0 ready1; ").append(event) +
                         "; finish");
      CHECK_THAT(outcome.err, has("CANCELLED") && !has("strain"));
    }
  }
  CHECK_THAT(
      last_line(run_script(cluster, task, "start --deepspeed; await ready0 ready1; touch go; finish").err),
      has("the step failed: rank 1 on node n2 (host host2) was killed by signal 9"));
}

TEST_CASE(
    "strainctl exec passes on a signal that slurmstepd sends to the task alone, as with proctrack/cgroup") {
  // The sender does not matter, since the supervisor only checks whether its other child got the signal too.
  const std::string task = R"sh(
      trap 'echo got; touch got$RANK' USR1
      echo $SLURM_TASK_PID >pid$RANK; touch ready$RANK
      until [ -e go ]; do sleep 0.1 & wait; done)sh";
  const Outcome outcome = run_script(Cluster({.plugin = false}), task, "start " + with_exec() + R"sh(
      await ready0 ready1; /bin/kill -USR1 $(cat pid0 pid1); await got0 got1
      rm got?; scancel -s USR1 $SLURM_JOB_ID; await got0 got1
      sleep 1; touch go; finish)sh");
  CHECK(occurrences(outcome.out, "got") == 4);
}
