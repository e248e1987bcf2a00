// Tests the decisions of `strainctl run` that need no cluster.
#include <csignal>

#include "spank/restart/history.h"
#include "spank/restart/node_pool.h"
#include "spank/restart/progress.h"
#include "spank/restart/step_reports.h"
#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::spank;
using namespace strain::test;

namespace {

SrunCommand srun(const std::string& line, const Environment::Variables& variables = {}) {
  return {words(line), Environment(variables)};
}

Attempt failure(double seconds, std::optional<bool> saved = {}, Attempt::Outcome outcome = Attempt::kFailed) {
  return {.outcome = outcome, .ended = seconds, .saved = saved};
}

// Returns the number of the attempt after which the history is stuck, or 0.
int stuck_after(const std::vector<Attempt>& attempts, bool leaves_out_a_node = false) {
  History history;
  for (const Attempt& attempt : attempts) {
    history.add(attempt);
    if (history.is_stuck(leaves_out_a_node)) return history.size();
  }
  return 0;
}

StepReports two_nodes() {
  StepReports reports;
  reports.greet("node n1 host1 2 8", Clock::now());
  reports.greet("node n2 host2 2 8", Clock::now());
  return reports;
}

}  // namespace

TEST_CASE("a step's size follows from srun's options and the job's") {
  CHECK(srun("srun x").size(5).nodes == 5);
  CHECK(srun("srun -N 3 x -N1").size(5).nodes == 3);
  CHECK(srun("srun --nodes=2-9 x").size(5).nodes == 5);
  CHECK(srun("srun -n2 x").size(5).nodes == 2);
  CHECK(srun("srun -w n[2-4] x").size(5).nodes == 3);
  CHECK(srun("srun x", {{"SLURM_NTASKS", "20"}}).size(5).tasks == 20);
}

TEST_CASE("a restarted step gets its nodes after the user's options, and shrinks in proportion") {
  CHECK(srun("srun -N2 x --y").with({}) == words("srun -N2 x --y"));
  CHECK(srun("srun -N2 -- x").with({.nodes = {"a", "b"}, .full_size = {2, 8}, .is_restart = true}) ==
        words("srun -N2 --open-mode=append --nodelist=a,b -- x"));
  CHECK(srun("srun -G a100:12 x").with({.nodes = {"a", "b"}, .full_size = {3, 12}}) ==
        words("srun -G a100:12 --nodelist=a,b --nodes=2 --ntasks=8 --gpus=a100:8 x"));
  CHECK(srun("srun --exclusive x --exclusive").with({.overlaps_lost_step = true}) ==
        words("srun --exact --overlap x --exclusive"));
}

TEST_CASE("a step that cannot move to other nodes is refused") {
  CHECK_THROWS_WITH(srun("python x.py"), has("needs an srun command"));
  CHECK_THROWS_WITH(srun("srun -N2"), has("needs an srun command"));
  CHECK_THROWS_WITH(srun("srun -n1 x : -n2 y"), has("heterogeneous"));
  CHECK_THROWS_WITH(srun("srun -r1 x"), has("--relative"));
  CHECK_THROWS_WITH(srun("srun -m arbitrary x"), has("--distribution=arbitrary"));
  CHECK_THROWS_WITH(srun("srun x", {{"SLURM_HOSTFILE", "hosts"}}), has("SLURM_HOSTFILE"));
  CHECK_THROWS_WITH(srun("srun --jobid=7 x"), has("--jobid"));
  CHECK_THROWS_WITH(srun("srun -w ./hosts x").required_nodes(), has("from a file"));
}

TEST_CASE("spares replace lost and suspect nodes, and the batch script's node is used last") {
  NodePool pool(words("a b c d"), "a");
  CHECK(pool.choose(2, {}, false) == words("b c"));
  pool.blame("b");
  CHECK(pool.choose(2, words("b c"), false) == words("b c"));
  pool.blame("b");
  CHECK(pool.choose(2, words("b c"), false) == words("c d"));
  pool.lose("c");
  CHECK(pool.choose(2, words("c d"), false) == words("a d"));
  pool.lose("d");
  CHECK(pool.choose(2, words("a d"), false) == words("a b"));
  CHECK(pool.choose(2, words("a d"), true) == words("a"));
  pool.lose("a");
  CHECK(pool.choose(2, words("a"), true) == words("b"));
}

TEST_CASE("failures end the restarts only if they repeat with no progress") {
  CHECK(stuck_after({failure(600), failure(640), failure(590)}) == 3);
  CHECK(stuck_after({failure(600), failure(4000), failure(90), failure(900)}) == 0);
  CHECK(stuck_after(std::vector(9, failure(60, true))) == 0);
  CHECK(stuck_after({failure(60, true), failure(9000, true), failure(5, false), failure(700, false)}) == 4);
  CHECK(stuck_after(std::vector(9, failure(1)), true) == 4);
  CHECK(stuck_after(std::vector(9, failure(1, {}, Attempt::kKilled))) == 5);
  CHECK(stuck_after(std::vector(9, failure(1, false, Attempt::kLostNode))) == 0);
}

TEST_CASE("the history adds up what the failures cost, and stays short") {
  History history;
  history.add({Attempt::kLostNode, 1, "lost n2", 8, 0, 723, true, 14});
  history.add({Attempt::kFinished, 0, "finished", 7, 731.5, 4400, true, 1});
  CHECK(history.summary() ==
        Words{"2 attempts in 1h13m; failures cost 8.5s between steps and 14.0s of unsaved work",
              "  attempt    nodes      ran  unsaved  restart  how it ended",
              "        1        8   12m03s    14.0s     8.5s  lost n2",
              "        2        7    1h01m        -        -  finished"});
  for (int count = 0; count < 100; ++count) history.add(failure(1));
  CHECK(history.summary().size() == 12);
}

TEST_CASE("the trainer's explanation decides the blame, and then the step's verdict") {
  StepReports reports = two_nodes();
  reports.note("n1", "failed " + std::to_string(SIGKILL) + " rank 0 was killed", Clock::now());
  CHECK((reports.failed() && reports.was_killed() && reports.blamed_node() == "n1"));
  reports.note("", "blame  no rank stands out", Clock::now());
  CHECK((reports.blamed_node().empty() && reports.cause() == "no rank stands out"));
  reports.note("", "explained all-reduce has waited 3 s for ranks 4-7 on host2 (no answer)", Clock::now());
  CHECK((reports.blamed_node() == "n2" && !reports.was_killed()));

  StepReports stopping = two_nodes();
  stopping.note("n1", "stopping", Clock::now());
  stopping.note("n2", "failed 256 rank 4 exited with status 1", Clock::now());
  CHECK((stopping.stopping() && !stopping.failed()));
}

TEST_CASE("only whole checkpoints in an output folder count as progress") {
  const ScratchDir folder;
  CHECK_FALSE(newest_file(folder.path()));
  folder.write("out/metrics.jsonl", "");
  folder.write("out/tmp-checkpoint-5/model", "");
  CHECK(newest_file(folder.path()));
  CHECK_FALSE(newest_checkpoint(folder / "out"));
  folder.write("out/checkpoint-5/model", "");
  CHECK(newest_checkpoint(srun("srun -D " + folder.path().string() + " x --output_dir out").output_folder()));
}
