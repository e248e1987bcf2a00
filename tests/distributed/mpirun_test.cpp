#include "tests/distributed/outcomes.h"
#include "tests/support/launch.h"

namespace strain::test {

TEST_CASE("selftest passes alone and on two ranks, and says that it saw no GPU") {
  const Outcome alone = run_ok(Command{"prlimit", "--memlock=65536"} + selftest(), on_cpus());
  CHECK_THAT(alone.out, has("ranks   1 on the CPU\n") &&
                            has("selftest passed: all 57 checks hold on the CPU; no GPU was checked"));
  CHECK_THAT(alone.err, has("the memlock limit is 64 KiB"));
  CHECK_THAT(run_ok(mpirun(2) + selftest() + Command{"--use_cpu"}).out,
             has("2 on the CPU, connected by mpi") && has("GB/s") && has("links within nodes") &&
                 !has("links between nodes") && has("selftest passed"));
}

TEST_CASE("collectives move shards above 2 GiB", "[full]") {
  CHECK(run(mpirun(2) + rank_program("huge_shards")).status == 0);
}

TEST_CASE("ranks meet under mpirun, and exchange before, during and after MPI") {
  CHECK_THAT(run_ok(mpirun(1) + probe({"identity"})).out, has("0/1 local 0/1"));
  CHECK_THAT(run_ok(mpirun(3) + probe({"identity"})).out, has("0/3 local 0/3") && has("2/3 local 2/3"));
  CHECK(run_ok(mpirun(2) + probe({"exchanges"})).out == "exchanged\nexchanged\n");
}

TEST_CASE("a failure is printed once, with the rank unless all failed alike") {
  CHECK(only_error(run(probe({"fail"}))) == "the disk is on fire.");
  CHECK(only_error(run(mpirun(3) + probe({"fail"}))) == "the disk is on fire.");
  for (const char* scenario : {"fail", "fail-beside-endless-work", "throw-midway"}) {
    CAPTURE(scenario);
    CHECK_THAT(only_error(run(mpirun(3) + probe({scenario, "2"}), quick_heartbeats())),
               has("rank 2 on ") && has(": the disk is on fire."));
  }
}

TEST_CASE("mpirun ends when a rank dies or stalls between collectives") {
  const Outcome died = run(mpirun(2) + probe({"die-midway", "1"}));
  CHECK(died.status != 0);
  CHECK(died.out.empty());
  CHECK_THAT(only_error(run(mpirun(2) + probe({"stall-midway", "1", "3"}))),
             has("all-reduce has waited 3 s for rank 1"));
}

TEST_CASE("a task's second program is refused PMIx, whichever store the server keeps") {
  const Command twice{"sh", "-c", R"("$0" identity >/dev/null && "$0" identity)"};
  for (const char* stores : {"", "hash"}) {
    CHECK_THAT(only_error(run(mpirun(2) + twice + probe({}), {.environment = {{"PMIX_MCA_gds", stores}}})),
               has("through PMIx only once in a task"));
  }
}

TEST_CASE("rank variables that contradict PMIx are refused") {
  CHECK_THAT(
      only_error(run(mpirun(2) + probe({"identity"}), {.environment = {{"RANK", "0"}, {"WORLD_SIZE", "2"}}})),
      has("RANK=0 and WORLD_SIZE=2, but PMIx makes this rank 1 of 2"));
}

TEST_CASE("a PMIx server that cannot be reached is an error, and does not give a single-rank job") {
  CHECK_THAT(
      only_error(run(probe({"identity"}), {.environment = {{"PMIX_NAMESPACE", "gone"}, {"PMIX_RANK", "1"}}})),
      has("cannot reach the launcher's PMIx server"));
}

TEST_CASE("torchrun's tasks refuse to run as separate single-rank jobs") {
  const Command torchrun{python(),
                         "-m",
                         "torch.distributed.run",
                         "--nproc-per-node=2",
                         "--standalone",
                         "--local-addr=127.0.0.1",
                         "--no-python"};
  CHECK_THAT(only_error(run(torchrun + probe({"identity"}))), has("torchrun started 2 tasks without PMIx"));
}

TEST_CASE("the variables of other launchers without PMIx are recognised") {
  const auto [rank, size] =
      GENERATE(table<const char*, const char*>({{"PMI_RANK", "PMI_SIZE"}, {"RANK", "WORLD_SIZE"}}));
  CHECK_THAT(only_error(run(probe({"identity"}), {.environment = {{rank, "0"}, {size, "4"}}})),
             has("started 4 tasks without PMIx") && has("srun --mpi=pmix"));
  CHECK_THAT(run_ok(probe({"identity"}), {.environment = {{rank, "0"}, {size, "1"}}}).out, has("0/1"));
}

}  // namespace strain::test
