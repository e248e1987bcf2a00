#include "tests/cluster/cluster.h"
#include "tests/cluster/script.h"
#include "tests/distributed/outcomes.h"

namespace strain::test {
namespace {

// Starts three tasks on two nodes.
Command srun(const Command& options) { return Command{"srun", "-N2", "-n3"} + options; }

Command over_tcp(const Command& options = {}) { return srun({"--deepspeed", "--mpi=none"}) + options; }

// Runs `script`, which gets `command` as "$@".
Command shell(const std::string& script, const Command& command) {
  return Command{"sh", "-c", script, "sh"} + command;
}

}  // namespace

TEST_CASE("ranks meet under srun, with the plugin or with --mpi=pmix") {
  const Cluster cluster;
  for (const char* option : {"--deepspeed", "--mpi=pmix"}) {
    CHECK(cluster.run_ok(srun({option, "-m", "cyclic"}) + probe({"identity"})).out ==
          "0/3 local 0/2 on host1\n1/3 local 0/1 on host2\n2/3 local 1/2 on host1\n");
  }
  CHECK(cluster.run_ok(srun({"--mpi=pmix"}) + probe({"exchanges"})).out ==
        "exchanged\nexchanged\nexchanged\n");
  CHECK_THAT(cluster.run_ok(srun({"--deepspeed"}) + selftest(), on_cpus()).out,
             has("3 on the CPU, connected by mpi") && has("links between nodes") && has("selftest passed"));
}

TEST_CASE("one task is a single-rank job, however large the allocation") {
  const Cluster cluster;
  const ScratchDir folder;
  const Command identity = probe({"identity"});
  CHECK(cluster.run_ok(Command{"salloc", "-N2", "-n4"} + identity).out == "0/1 local 0/1 on login\n");
  CHECK_THAT(cluster.run_ok(Command{"salloc", "-N2", "-n4", "srun", "-N1", "-n1"} + identity).out,
             has("0/1 local 0/1"));
  cluster.run_ok(Command{"sbatch", "--wait", "-N2", "-n4", "--deepspeed", "-o", folder / "out",
                         folder.write("job", "#!/bin/sh\n\"$@\"\n")} +
                 identity);
  CHECK(contents(folder / "out") == "0/1 local 0/1 on host1\n");
  // One task runs two programs in turn, as in an interactive step.
  CHECK(cluster.run_ok(Command{"srun", "--mpi=pmix", "-wn1"} + shell(R"("$@" && "$@")", identity)).out ==
        "0/1 local 0/1 on host1\n0/1 local 0/1 on host1\n");
}

TEST_CASE("srun's tasks without PMIx refuse to run as separate single-rank jobs") {
  const Cluster cluster;
  for (const Command& options : {Command{}, Command{"--mpi=pmi2", "-K"}}) {
    CHECK_THAT(only_error(cluster.run(srun(options) + probe({"identity"}))),
               has("srun started 3 tasks without PMIx") && has("--mpi=pmix"));
  }
}

TEST_CASE("without PMIx the ranks meet at MASTER_ADDR, and fail together") {
  const Cluster cluster;
  const Outcome met = cluster.run_ok(over_tcp({"-m", "cyclic"}) + probe({"identity"}));
  CHECK(met.out == "0/3 local 0/2 on host1\n1/3 local 0/1 on host2\n2/3 local 1/2 on host1\n");
  CHECK_THAT(met.err, has("without PMIx, the ranks met over TCP at 10.77.0.1:"));
  CHECK_THAT(only_error(cluster.run(over_tcp() + selftest(), on_cpus())),
             has("several ranks on CPUs need PMIx") && has("--mpi=pmix"));

  // -K0 leaves it to the ranks to end each other.
  CHECK(only_error(cluster.run(over_tcp({"-K0"}) + probe({"fail"}))) == "the disk is on fire.");
  for (const char* scenario : {"fail-beside-endless-work", "throw-beside-endless-work"}) {
    CHECK(only_error(cluster.run(over_tcp({"-K0"}) + probe({scenario, "2"}), quick_heartbeats())) ==
          "rank 2 on host2: the disk is on fire.");
  }
  CHECK_THAT(only_error(cluster.run(over_tcp({"-K0"}) + probe({"leave", "2"}))),
             has("rank 2 on host2 has ended early"));
  const auto without = [&](const std::string& rank) {
    return cluster.run(Command{"srun", "-N2", "--deepspeed", "--mpi=none"} +
                       shell("[ $RANK = " + rank + R"( ] || "$@")", probe({"identity", "-", "2"})));
  };
  CHECK_THAT(only_error(without("1")), has("has waited 2 s for rank 1."));
  CHECK_THAT(only_error(without("0")), has("rank 0 has not answered at 10.77.0.1:"));
}

TEST_CASE("a task's later programs meet at MASTER_ADDR, and are told that MPI cannot start again") {
  const Cluster cluster;
  const std::string ranks = "0/3 local 0/2 on host1\n1/3 local 1/2 on host1\n2/3 local 0/1 on host2\n";
  const std::string all_three = ranks + ranks + ranks;
  for (const char* stores : {"", "hash"}) {
    const Command thrice = shell(R"(for _ in 1 2 3; do PMIX_MCA_gds=$1 "$2" identity || exit; done)",
                                 Command{stores} + probe({}));
    const Outcome met = cluster.run_ok(srun({"--deepspeed"}) + thrice);
    CHECK(met.out == all_three);
    CHECK(occurrences(met.err, "met over TCP") == 2);
  }
  const Command then_mpi = shell(R"("$1" identity >/dev/null && "$1" exchanges)", probe({}));
  CHECK_THAT(only_error(cluster.run(srun({"--deepspeed"}) + then_mpi)),
             has("MPI can start only once in a task"));
}

TEST_CASE("the TCP rendezvous rejects unknown clients and other jobs, and still completes") {
  const Cluster cluster;
  const ScratchDir folder;
  // Before it joins, rank 1 acts as a silent client, a client with a huge message, another job, and a second
  // rank 0.
  const std::string script = R"sh(
    if [ $RANK = 1 ]; then
      server=/dev/tcp/$MASTER_ADDR/$MASTER_PORT
      until exec 7<>$server; do sleep 0.1; done 2>/dev/null
      exec 8<>$server; printf 'h\177\377\377\377' >&8; cat <&8
      SLURM_JOB_ID=999 "$@" 2>"$0/other-job"
      SLURM_PROCID=0 "$@" 2>"$0/same-port"
    fi
    exec "$@")sh";
  const Command two{"srun", "-N1", "-n2", "--deepspeed", "--mpi=none", "bash", "-c", script, folder.path()};
  CHECK(cluster.run_ok(two + probe({"identity"})).out == "0/2 local 0/2 on host1\n1/2 local 1/2 on host1\n");
  CHECK_THAT(contents(folder / "other-job"), has("another job's ranks meet at MASTER_ADDR"));
  CHECK_THAT(contents(folder / "same-port"), has("cannot listen on MASTER_PORT"));
}

TEST_CASE("the TCP rendezvous rejects a rank without the step's secret, and still completes") {
  const Cluster cluster;
  // Before it joins, rank 1 tries with no secret, with a wrong one, and by sending a value without any proof.
  const std::string task = "probe=" + probe({}).at(0) + R"sh(
    unset STRAIN_REPORTS
    if [ $RANK = 1 ]; then
      env -u STRAIN_SECRET $probe identity && echo admitted
      STRAIN_SECRET=0123456789abcdef0123456789abcdef $probe identity && echo admitted
      hello="1 of 2 in step $SLURM_JOB_ID.$SLURM_STEP_ID, strain 4 nonce"
      exec 8<>/dev/tcp/$MASTER_ADDR/$MASTER_PORT
      printf "h\0\0\0\x$(printf %x ${#hello})%sv\0\0\0\0" "$hello" >&8
      echo "answered $(head -c 1 <&8)" >&2; cat <&8 >/dev/null
    fi
    exec $probe identity)sh";
  for (const std::string& way : {with_plugin(), with_exec()}) {
    const Outcome outcome = run_script(cluster, task, "start --mpi=none --unbuffered " + way + "; finish");
    CHECK(outcome.status == 0);
    CHECK(outcome.out == "0/2 local 0/1 on host1\n1/2 local 0/1 on host2\n");
    CHECK_THAT(outcome.err, has("answered n\n"));  // "n" starts the challenge
    CHECK(occurrences(outcome.err, "this task's STRAIN_SECRET is not rank 0's") == 1);
  }
  const Command by_hand = words("env MASTER_ADDR=10.77.0.1 MASTER_PORT=12345");
  CHECK_THAT(only_error(cluster.run(by_hand + srun({}) + probe({"identity"}))), has("need a STRAIN_SECRET"));
  cluster.run_ok(by_hand + Command{"STRAIN_SECRET=sixteen-or-more-letters"} + srun({}) + probe({"identity"}));
}

TEST_CASE("with MpiDefault=pmi2 the ranks meet over TCP, and ranks on CPUs ask for PMIx") {
  const Cluster cluster({.slurm_conf = "MpiDefault=pmi2"});
  CHECK_THAT(cluster.run_ok(srun({"--deepspeed"}) + probe({"identity"})).err, has("the ranks met over TCP"));
  CHECK_THAT(only_error(cluster.run(srun({"--deepspeed"}) + probe({"device"}), on_cpus())),
             has("Add --mpi=pmix"));
}

TEST_CASE("DeepSpeed's launcher is refused, though its tasks inherit the step's PMIx", "[full]") {
  const Cluster cluster;
  // This part of DeepSpeed's launcher starts a node's tasks. Its argument is {"localhost": [0, 1]} in base64.
  const Command launcher{python(),
                         "-m",
                         "deepspeed.launcher.launch",
                         "--world_info=eyJsb2NhbGhvc3QiOiBbMCwgMV19",
                         "--no_python",
                         "--no_local_rank"};
  Outcome outcome = cluster.run(Command{"srun", "-n1", "--deepspeed"} + launcher + probe({"identity"}),
                                {.environment = {{"DS_ACCELERATOR", "cpu"}}});
  CHECK_THAT(outcome.out, !has("0/1"));
  outcome.out.clear();  // the launcher's log
  CHECK_THAT(only_error(outcome), has("deepspeed started 2 tasks without PMIx"));
}

TEST_CASE("a failure under srun is printed once and ends the step") {
  const Cluster cluster;
  CHECK(only_error(cluster.run(srun({"--mpi=pmix"}) + probe({"fail"}))) == "the disk is on fire.");
  CHECK(only_error(cluster.run(srun({"--mpi=pmix", "-K"}) + probe({"fail", "2"}))) ==
        "rank 2 on host2: the disk is on fire.");
  for (const char* scenario : {"fail-beside-endless-work", "throw-midway"}) {
    CHECK(only_error(cluster.run(srun({"--mpi=pmix"}) + probe({scenario, "2"}), quick_heartbeats())) ==
          "rank 2 on host2: the disk is on fire.");
  }
  CHECK_FALSE(cluster.any_node_drained());
}

TEST_CASE("set-up work may outlast the deadline, and Slurm's limit on a fence") {
  const Cluster cluster;
  const Outcome outcome =
      cluster.run_ok(srun({"--mpi=pmix"}) + probe({"work-long", "2", "2"}),
                     {.environment = {{"SLURM_PMIX_TIMEOUT", "3"}, {"HEARTBEAT_MS", "200"}}});
  CHECK(outcome.out == "finished\nfinished\nfinished\n");
}

TEST_CASE("GPUs that Slurm granted and that do not work are an error") {
  const Cluster cluster;
  const Command hidden = Command{"env", "CUDA_VISIBLE_DEVICES="} + probe({"device"});
  CHECK_THAT(only_error(cluster.run(srun({"--mpi=pmix", "--gres=gpu:2"}) + hidden)),
             has("was given GPUs") && has("--use_cpu"));
  CHECK_THAT(cluster.run_ok(Command{"salloc", "--gres=gpu:2", "srun", "--gres=none"} + hidden).out,
             has("cpu over none"));
}

}  // namespace strain::test
