// Tests --deepspeed-watch on a real Slurm. The steps of a test run side by side, since each takes seconds.
#include "tests/watch/job.h"

using namespace strain::test;

namespace {

void check_hung(const Outcome& step, const std::string& verdict) {
  CHECK(step.status != 0);
  CHECK_THAT(step.err, has("the step failed: no progress for 3 seconds: " + verdict + "\n"));
}

void check_healthy(const WatchedJob& job, const std::string& names) {
  for (const std::string& name : words(names)) {
    CAPTURE(name, job[name].err);
    CHECK(job[name].status == 0);
    CHECK(job[name].err.empty());
  }
}

const std::string kRankZeroWaits = "; rank 0 on n1 waits in all_reduce";

std::string rank_one_loads() { return "rank 1 on n2 is in " + line_of("loads"); }

}  // namespace

TEST_CASE("a step whose ranks all wait is ended, and the odd rank is named") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  cluster.set_plugstack("optional " + plugin_path() + " grace=0");
  const WatchedJob job(cluster, R"sh(
      for name in deadlock stopped uninterruptible leaves ends_politely; do step $name -n2 $PLUGIN $RANKS $name; done
      ODD_RANK=2 step sleep -n4 $PLUGIN $RANKS sleep
      step exec -n2 $EXEC $RANKS sleep
      ODD_RANK=0 step exec_leaves -n2 $EXEC $RANKS leaves
      step alone -N1 -n1 $EXEC sleep 600
      step keeps_going -n2 -K0 $PLUGIN bash -c '[ $RANK = 0 ] || exit 7; exec sleep 600')sh");
  check_hung(job["sleep"], "rank 2 on n2 is in " + line_of("loads") + "; the other 3 wait in all_reduce");
  CHECK_THAT(job["sleep"].err, has("\nranks 0-1,3 on n1,n2 (process ") && has("\n    load_batch ("));
  check_hung(job["deadlock"], "rank 1 on n2 is in " + line_of("deadlocks") + kRankZeroWaits);
  CHECK_THAT(job["deadlock"].err, has("  thread 'prefetch':\n") && has(line_of("prefetches")));
  check_hung(job["stopped"], "rank 1 on n2 is stopped in " + line_of("stops") + kRankZeroWaits);
  check_hung(job["uninterruptible"],
             "rank 1 on n2 is in uninterruptible sleep in " + line_of("spawns") + kRankZeroWaits);
  check_hung(job["leaves"], "rank 1 on n2 has exited" + kRankZeroWaits);
  check_hung(job["ends_politely"], rank_one_loads() + kRankZeroWaits);
  check_hung(job["exec"], rank_one_loads() + kRankZeroWaits);
  check_hung(job["exec_leaves"], "rank 0 on n1 has exited; rank 1 on n2 waits in all_reduce");
  check_hung(job["alone"], "rank 0 on n1 is asleep in sleep");
  CHECK_THAT(job["keeps_going"].err,
             has("no progress for 3 seconds: rank 1 on n2 has exited; rank 0 on n1 is asleep"));
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("a rank that stays in one collective or one wait for the device is waiting, even at full CPU") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      step collective -n2 $PLUGIN $RANKS busy_collective
      step device -n2 $EXEC $RANKS busy_device)sh");
  check_hung(job["collective"], rank_one_loads() + "; rank 0 on n1 waits in barrier");
  check_hung(job["device"], rank_one_loads() + "; rank 0 on n1 waits in cudaStreamSynchronize");
}

TEST_CASE("a step in which some rank works is left alone") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      for name in tokenizes tokenizes_in_child saves saves_in_background; do step $name -n2 $PLUGIN $RANKS $name; done
      for name in one_line one_long_call many_waits; do step $name -N1 -n1 $PLUGIN $RANKS $name; done
      step exec -n2 $EXEC $RANKS saves
      step not_python -N1 -n1 $PLUGIN bash -c 'while ((SECONDS < 8)); do :; done'
      step orphan -N1 -n1 $PLUGIN bash -c "(ODD_RANK=0 $RANKS saves &); exec sleep 8")sh");
  check_healthy(
      job,
      "tokenizes tokenizes_in_child saves saves_in_background one_line one_long_call many_waits exec "
      "not_python orphan");
}

TEST_CASE("a suspended job is not hung", "[full]") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      step plugin -n2 $PLUGIN $RANKS until_told
      step exec -n2 $EXEC $RANKS until_told
      await {plugin,exec}/ready{0,1}; sleep 5
      scontrol suspend $SLURM_JOB_ID; sleep 15; stacks asked; scontrol resume $SLURM_JOB_ID
      sleep 8; touch {plugin,exec}/go)sh");
  check_healthy(job, "plugin exec");
  CHECK_THAT(job["asked"].err, has("is SUSPENDED, and only a running job"));
}

TEST_CASE("without py-spy or ptrace, a hung step ends with its processes' states and the remedy", "[full]") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      python=$(command -v python) bare=/usr/bin:/bin
      [ $(id -u) != 0 ] || powerless='setpriv --bounding-set=-sys_ptrace'
      PATH=$bare step no_sampler -n2 $PLUGIN $python $SCRIPTS/ranks.py stopped
      PATH=$bare step busy -N1 -n1 $PLUGIN $python $SCRIPTS/ranks.py one_line
      step no_ptrace -n2 $powerless $EXEC $RANKS hidden)sh");
  check_hung(job["no_sampler"], "rank 1 on n2 is stopped in python; rank 0 on n1 is asleep in python");
  CHECK_THAT(job["no_sampler"].err, has("`pip install py-spy`"));
  CHECK(job["busy"].status == 0);
  CHECK(occurrences(job["busy"].err, "will miss a hang in which a rank keeps its core busy") == 1);
  check_hung(job["no_ptrace"], "all 2 ranks are asleep in python");
  CHECK_THAT(job["no_ptrace"].err, has("ptrace is denied"));
}

TEST_CASE("the site can set the watch, the user can turn it off, and without it nothing wakes up", "[full]") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  cluster.set_plugstack("optional " + plugin_path() + " watch=3");
  const WatchedJob job(cluster, R"sh(
      cat >count.sh <<'END'
      sleep 2; monitor=$(pgrep --parent $PPID -x strain-monitor)
      before=$(grep ctxt /proc/$monitor/status); sleep 4
      [ "$before" = "$(grep ctxt /proc/$monitor/status)" ] && echo asleep with $(pgrep -c --parent $monitor) children
END
      step site -n2 --deepspeed sleep 600
      step off -n2 --deepspeed-watch=0 sleep 6
      step plain -n2 sleep 6
      step count -N1 -n1 --deepspeed-watch=0 bash ../count.sh
      step bad -n2 --deepspeed-watch=10m true)sh");
  check_hung(job["site"], "all 2 ranks are asleep in sleep");
  check_healthy(job, "off plain");
  CHECK(job["count"].out == "asleep with 0 children\n");
  CHECK_THAT(job["bad"].err, has("--deepspeed-watch must be a number of seconds from 3 to 604800"));
}

TEST_CASE("a watched step ends when one node is frozen and the others wait", "[full]") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      # The rank stops its node's monitor, or its supervisor, and then itself.
      freeze='[ $RANK = 0 ] || { sleep 1; kill -STOP $(pgrep --parent $PPID -x strain-monitor || echo $PPID) $$; }; '
      step plugin -n2 $PLUGIN bash -c "$freeze $RANKS sleep"
      step exec -n2 $EXEC bash -c "$freeze $RANKS sleep")sh");
  check_hung(job["plugin"], "n2 does not answer" + kRankZeroWaits);
  check_hung(job["exec"], "n2 does not answer" + kRankZeroWaits);
}

TEST_CASE("the watch ends PyTorch's hangs, and not its slow collectives", "[full]") {
  WatchedJob::skip_without_python();
  const Cluster cluster;
  const WatchedJob job(cluster, R"sh(
      step mismatch -n2 $PLUGIN $TORCH_RANKS mismatch
      step async -n2 $EXEC $TORCH_RANKS async
      ODD_RANK=3 step torchrun -n2 $PLUGIN bash -c 'torchrun --nnodes 2 --nproc-per-node 2 --node-rank $NODE_RANK \
          --master-addr $MASTER_ADDR --master-port $MASTER_PORT $SCRIPTS/torch_ranks.py sleep')sh");
  const std::string loads = line_of("loads", "torch_ranks.py");
  // The file exists only if the step survived its slow collectives.
  for (const std::string name : {"mismatch", "async", "torchrun"}) CHECK_NOTHROW(job.file(name + "/ready0"));
  CHECK_THAT(job["mismatch"].err, has("seconds: rank 0 on n1 waits in all_reduce at torch_ranks.py:") &&
                                      has("; rank 1 on n2 waits in barrier at torch_ranks.py:"));
  check_hung(job["async"], "rank 1 on n2 is in " + loads + "; rank 0 on n1 waits in a collective");
  check_hung(job["torchrun"], "rank 3 on n2 is in " + loads + "; the other 3 wait in all_reduce");
}

TEST_CASE("a rank that spins in Open MPI's barrier is waiting", "[full]") {
  WatchedJob::skip_without_python();
  if (!slurm_has_pmix()) skip("this Slurm has no PMIx");
  const Cluster cluster;
  const WatchedJob job(cluster, "step mpi -n2 --mpi=pmix $PLUGIN $RANKS mpi");
  CHECK_THAT(job["mpi"].err,
             has("seconds: " + rank_one_loads() + "; rank 0 on n1 waits in ") && has("MPI_Barrier\n"));
}
