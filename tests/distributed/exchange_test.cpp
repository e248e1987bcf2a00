// Tests Job's typed exchanges on three processes, both through PMIx and over TCP. exchange_probe.cpp has the
// values that each rank gives.
#include <filesystem>

#include "runtime/tcp/handshake.h"
#include "tests/distributed/outcomes.h"
#include "tests/support/launch.h"

namespace strain::test {
namespace {

constexpr int kRanks = 3;

// Returns a launcher that starts the ranks on this host with the variables that srun and the plugin would
// set.
Command tcp_launcher() {
  const std::string script = R"sh(
    for rank in $(seq 0 $((SLURM_STEP_NUM_TASKS - 1))); do SLURM_PROCID=$rank "$@" & ranks="$ranks $!"; done
    for pid in $ranks; do wait $pid || status=$?; done
    exit ${status:-0})sh";
  return {"env",
          "SLURM_STEP_ID=0",
          "SLURM_STEP_NUM_TASKS=" + std::to_string(kRanks),
          "MASTER_ADDR=127.0.0.1",
          "MASTER_PORT=" + tcp::listen_on_free_port("127.0.0.1").port(),
          "STRAIN_SECRET=" + tcp::random_token(),
          "sh",
          "-c",
          script,
          "sh"};
}

// Catch2 runs the calling test once for each launcher.
Outcome run_scenario(const std::string& scenario, const ScratchDir& results) {
  const bool over_tcp = GENERATE(false, true);
  Outcome outcome = run((over_tcp ? tcp_launcher() : mpirun(kRanks)) + rank_program("exchange_probe") +
                        Command{scenario, results.path()});
  INFO(outcome.err);
  REQUIRE(occurrences(outcome.err, "the ranks met over TCP") == (over_tcp ? 1 : 0));
  return outcome;
}

// Returns what each rank received.
std::vector<std::string> received_in(const std::string& scenario) {
  const ScratchDir results;
  const Outcome outcome = run_scenario(scenario, results);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  std::vector<std::string> received(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) received[rank] = contents(results / std::to_string(rank));
  return received;
}

std::vector<std::string> on_every_rank(const std::string& lines) { return {kRanks, lines}; }

}  // namespace

TEST_CASE("gather gives every rank all the strings, structs and vectors in rank order, empty ones included") {
  CHECK(received_in("gather") ==
        on_every_rank("['' 'x0y' 'xx0y']\n"
                      "['' '' '']\n"
                      "[a/0/0 b/1099511627776/0.25 c/2199023255552/0.5]\n"
                      "[[] [b/1099511627776/0.25] [c/2199023255552/0.5 d/3298534883328/0.75]]\n"
                      "[false true false]\n"));
}

TEST_CASE("broadcast gives every rank the root's value, even if that is empty") {
  CHECK(received_in("broadcast") == on_every_rank("''\n"
                                                  "'xx0y'\n"
                                                  "b/1099511627776/0.25\n"
                                                  "[]\n"
                                                  "[c/2199023255552/0.5 d/3298534883328/0.75]\n"));
}

TEST_CASE("one broadcast serves several groups of ranks, each with its own root") {
  CHECK(received_in("broadcast-in-groups") ==
        std::vector<std::string>{"a/0/0\n", "b/1099511627776/0.25\n", "a/0/0\n"});
}

TEST_CASE("all_of needs the vote of every rank, and any_of the vote of one") {
  CHECK(received_in("vote") == on_every_rank("0 votes: all false, any false\n"
                                             "1 votes: all false, any true\n"
                                             "2 votes: all false, any true\n"
                                             "3 votes: all true, any true\n"));
}

TEST_CASE("ask_first_rank runs the question only on rank 0, and gives every rank the answer") {
  CHECK(received_in("ask") == on_every_rank("'x0y'\n"
                                            "''\n"
                                            "b/1099511627776/0.25\n"
                                            "[c/2199023255552/0.5 d/3298534883328/0.75]\n"
                                            "true\n"));
}

TEST_CASE("if the question of ask_first_rank throws, one message is printed and no rank continues") {
  const ScratchDir results;
  CHECK_THAT(only_error(run_scenario("ask-and-fail", results)),
             has("rank 0 on ") && has(": the disk is on fire."));
  CHECK(std::filesystem::is_empty(results.path()));
}

}  // namespace strain::test
