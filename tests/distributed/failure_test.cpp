// Tests each way in which a rank can fail or hang, on a real Slurm cluster.
#include <regex>

#include "tests/cluster/script.h"
#include "tests/distributed/outcomes.h"

namespace strain::test {
namespace {

// Starts ranks 0 and 1 on host1, and ranks 2 and 3 on host2.
Command srun(const std::string& options) { return words("srun -N2 --ntasks-per-node=2 " + options); }

// With this KillWait, only strain or the plugin can end a step before the test gives up.
Cluster cluster_with_long_kill_wait() { return Cluster({.slurm_conf = "KillWait=120"}); }

const RunOptions kOneMinute{.deadline = std::chrono::seconds(60)};

RunOptions with_fault(const std::string& line) { return {{{"FAULT_SCRIPT", line}}, "", kOneMinute.deadline}; }

// Runs ranks that only join the job. `cases` are branches of a shell's `case RANK in`, which make some ranks
// do something else.
Outcome run_with(const std::string& cases, const std::string& deadline) {
  const Command shell{"sh", "-c", "case $SLURM_PROCID in " + cases + R"( ;; *) exec "$@" ;; esac)", "sh"};
  return cluster_with_long_kill_wait().run(srun("--mpi=pmix") + shell + probe({"identity", "-", deadline}),
                                           kOneMinute);
}

}  // namespace

TEST_CASE("a rank that is killed is named, and the step ends within 10 s") {
  const Cluster cluster = cluster_with_long_kill_wait();
  const ScratchDir folder;
  for (const std::string way : {"--mpi=pmix", "--deepspeed"}) {
    const Outcome outcome = cluster.run(srun(way) + probe({"script-midway", "2"}),
                                        with_fault("touch " + folder / "death" + "; kill -KILL $PPID"));
    const auto since =
        std::filesystem::file_time_type::clock::now() - std::filesystem::last_write_time(folder / "death");
    CHECK(since < std::chrono::seconds(10));
    CHECK_THAT(only_message(outcome), has("rank 2 on host2 has died"));
    CHECK(occurrences(outcome.err, "first failure: rank 2 on node n2 (host host2) was killed by signal 9") ==
          (way == "--deepspeed" ? 1 : 0));
  }
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("ranks that fail at once give one message, which the plugin repeats as the last line") {
  const Cluster cluster = cluster_with_long_kill_wait();
  for (const Command& scenario :
       {Command{"throw-midway"}, Command{"throw-midway", "3"}, Command{"fail", "3"}}) {
    const Outcome outcome = cluster.run(srun("--deepspeed") + probe(scenario), kOneMinute);
    const char* rank = scenario.size() == 1 ? "[0-3] on host[12]" : "3 on host2";
    CHECK(std::regex_match(only_error(outcome),
                           std::regex("rank " + std::string(rank) + ": the disk is on fire.")));
    CHECK_THAT(outcome.err, !has("first failure"));
    CHECK_THAT(last_line(outcome.err), has("the step failed: " + only_error(outcome)));
  }
}

TEST_CASE("a rank that returns early is named without waiting for the deadline") {
  CHECK_THAT(
      only_error(cluster_with_long_kill_wait().run(srun("--mpi=pmix") + probe({"leave", "3"}), kOneMinute)),
      has("rank 3 on host2 has ended early"));
}

TEST_CASE("a rank that never arrives is named") {
  CHECK_THAT(only_error(run_with("3) sleep 600", "3")),
             has("the rendezvous has waited 3 s for rank 3 on n2."));
}

TEST_CASE("the lowest rank that arrives reports a missing node", "[full]") {
  CHECK_THAT(only_error(run_with("[01]) sleep 600", "3")), has("for ranks 0-1 on n1."));
}

TEST_CASE("a rank that dies while it waits for the others to arrive ends the step", "[full]") {
  const Outcome outcome = run_with(R"(3) exec timeout -s KILL 4 "$@" ;; 0) sleep 6; exec "$@")", "600");
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.err, has("n2: task 3: Killed"));
}

TEST_CASE("a hang names the operation and who has not joined it") {
  const Cluster cluster = cluster_with_long_kill_wait();
  const auto message = [&](const std::string& way, const std::string& scenario, const std::string& rank) {
    const Outcome outcome = cluster.run(srun(way) + probe({scenario, rank, "3"}), kOneMinute);
    CHECK_THAT(outcome.err, !has("first failure"));
    return only_message(outcome);
  };
  CHECK_THAT(message("--deepspeed", "stall-midway", "2"),
             has("all-reduce has waited 3 s for rank 2 on host2 (running, but has not joined it)."));
  CHECK_THAT(message("--mpi=pmix", "stop-midway", "3"),
             has("all-reduce has waited 3 s for rank 3 on host2 (no answer: stopped"));
}

TEST_CASE("a rank that hangs in an exchange is named with or without PMIx, even if it is rank 0", "[full]") {
  const Cluster cluster = cluster_with_long_kill_wait();
  for (const char* way : {"--mpi=pmix", "--deepspeed --mpi=none"}) {
    CAPTURE(way);
    CHECK_THAT(only_message(cluster.run(srun(way) + probe({"miss-exchange", "3", "3"}), kOneMinute)),
               has("an exchange between the ranks has waited 3 s for rank 3 on host2 (running"));
    CHECK_THAT(only_message(cluster.run(srun(way) + probe({"stop-at-work", "0", "3"}), kOneMinute)),
               has("an exchange between the ranks has waited 3 s for rank 0 on host1 (no answer"));
  }
}

TEST_CASE("a cut link names the ranks beyond it", "[full]") {
  skip_unless_root();
  const Outcome outcome =
      cluster_with_long_kill_wait().run(srun("--mpi=pmix") + probe({"script-midway", "3", "3"}),
                                        with_fault("ip route add blackhole 10.77.0.1"));
  CHECK_THAT(only_message(outcome), has("all-reduce has waited 3 s for ranks 2-3 on host2 (no answer"));
}

TEST_CASE("a node that drops off the network ends the step", "[full]") {
  skip_unless_root();
  const Outcome outcome = Cluster().run(srun("--deepspeed") + probe({"script-midway", "3", "3"}),
                                        with_fault("ip link set eth0 down"));
  CHECK_THAT(only_message(outcome), has("all-reduce has waited 3 s for ranks 2-3 on host2 (no answer"));
}

TEST_CASE("a busy rank may keep a collective waiting past the deadline") {
  CHECK(occurrences(Cluster().run_ok(srun("--mpi=pmix") + probe({"work-midway", "2", "2"})).out,
                    "survived") == 4);
}

TEST_CASE("the time for which Slurm suspends a job does not count towards the deadline", "[full]") {
  const Cluster cluster;
  // setsid and the double fork take the inner shell out of the step, so that it is not suspended too.
  const std::string line =
      "(setsid sh -c 'scontrol suspend $SLURM_JOB_ID; sleep 12; scontrol resume $SLURM_JOB_ID' &); sleep 4";
  const Outcome outcome =
      cluster.run_ok(srun("--mpi=pmix") + probe({"script-midway", "2", "8"}), with_fault(line));
  CHECK(outcome.seconds > 12);
  CHECK(occurrences(outcome.out, "survived") == 4);
}

TEST_CASE("a failure late in long work does not wait for the next heartbeat", "[full]") {
  // The heartbeats come after 5, 15 and 35 s, and the failure after 16 s.
  const Outcome outcome = Cluster().run(srun("--mpi=pmix") + probe({"fail-late-beside-endless-work", "2"}));
  CHECK(only_error(outcome) == "rank 2 on host2: the disk is on fire.");
  CHECK(outcome.seconds < 30);
}

TEST_CASE("ranks that cannot connect to each other warn of it, and still enforce the deadline", "[full]") {
  skip_unless_root();
  const Cluster cluster = cluster_with_long_kill_wait();
  // The ranks on host 2 listen on an address that host 1 has no route to.
  cluster.run_on(2, words("ip address add 10.99.0.2/24 dev eth0"));
  const RunOptions unreachable{{{"MASTER_ADDR", "10.99.0.2"}}, "", kOneMinute.deadline};
  const Outcome slow = cluster.run_ok(srun("--mpi=pmix") + probe({"work-long", "2", "2"}), unreachable);
  CHECK(occurrences(slow.err, "warning: host1 cannot connect to host2 at 10.99.0.2") == 1);
  CHECK_THAT(only_message(cluster.run(srun("--mpi=pmix") + probe({"miss-exchange", "2", "2"}), unreachable)),
             has("an exchange between the ranks has waited 12 s for the other ranks."));
}

}  // namespace strain::test
