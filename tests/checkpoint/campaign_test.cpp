// Kills one run again and again on the test cluster, and resumes it with a changing number of ranks.
#include <algorithm>
#include <csignal>
#include <random>

#include "tests/checkpoint/runs.h"
#include "tests/cluster/cluster.h"
#include "tests/support/catch.h"
#include "trainer/checkpoint/catalog.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// A phase of the run, recognized by a system call on a path that contains `text`. The kill comes at one of
// the first `calls` such calls, or up to `milliseconds` later.
struct Phase {
  const char* name;
  const char* call;
  const char* text;
  int calls;
  int milliseconds = 0;
  bool any_rank = false;  // whether every rank makes such calls, or only the first
};

constexpr std::array kPhases = std::to_array<Phase>({
    {"starting", "start", "-", 1, 400},
    {"verifying and loading", "pread", "/checkpoint-", 70, 0, true},
    {"tidying the folder", "rename", ".strain-unfinished", 1, 3},
    {"stepping", "write", "metrics.jsonl", 4, 15},
    {"writing shards", "pwrite", "tmp-checkpoint", 20, 0, true},
    {"writing receipts", "rename", ".receipts/", 2, 0, true},
    {"writing the other files", "fsync", "tmp-checkpoint", 10},
    {"writing the manifest", "rename", "manifest.json", 2},
    {"publishing", "rename", "out/checkpoint-", 2},
    {"starting to prune", "rename", "removing-", 2},
    {"pruning", "unlink", "removing-", 19},
    {"finishing pruning", "rmdir", "removing-", 2},
});

constexpr std::array kLastPhases = std::to_array<Phase>({
    {"writing the model", "write", "tmp-model-", 30},
    {"completing the model", "rename", "out/config.json", 1},
});

// This is more steps than a job completes before it is killed, on average.
constexpr size_t kStepsPerKill = 5;

class Campaign {
 public:
  explicit Campaign(size_t kills)
      : kill_count_(kills),
        flags_{"--save_steps=2", "--save_total_limit=2", "--learning_rate=3e-4",
               "--max_steps=" + std::to_string(10 + kStepsPerKill * kills)} {}

  void run() {
    runs_.train_ok(1, "unbroken", flags_ + Command{"--save_strategy=no"});
    // This first job fixes the global batch size, and leaves checkpoints for the later ones to load and
    // prune.
    REQUIRE(start(1, signal_at_step(3, SIGUSR1)).status == kStopped);
    auto phases = kPhases;
    for (size_t kill = 0; kill + kLastPhases.size() < kill_count_; ++kill) {
      if (kill % phases.size() == 0) std::ranges::shuffle(phases, random_);
      kill_in(phases.at(kill % phases.size()));
    }
    for (const Phase& phase : kLastPhases) kill_in(phase);
    const Outcome last = start(2, {.call = "none", .text = "-", .action = "0"});
    INFO(last.out << last.err);
    REQUIRE(last.status == 0);

    // Every step must have run once, on the same records. Only the order of the fp32 sums may differ.
    const double apart = distance(runs_.metrics("out"), runs_.metrics("unbroken"));
    CHECK(apart < 1e-4);
    for (const fs::path& entry : fs::directory_iterator(runs_ / "out")) {
      const std::string name = entry.filename();
      CHECK_THAT(name,
                 !(has("tmp-") || has("removing-") || has("damaged-") || has(".partial") || has(".strain-")));
    }
    CHECK_FALSE(cluster_.any_node_drained());
    for (const auto& [name, count] : kills_) std::printf("%3d kills while %s\n", count, name.c_str());
    std::printf("%zu steps, losses at most %.1e from the unbroken run's\n", runs_.metrics("out").size(),
                apart);
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  Outcome start(int ranks, const Fault& fault) {
    const Command engine{"--zero_stage=" + std::to_string(1 + below(3)),
                         below(2) == 0 ? "--offload=cpu" : "--offload=none",
                         below(4) == 0 ? "--save_in_background=false" : "--save_in_background"};
    return cluster_.run(
        Command{"srun", "--deepspeed", "--nodes", ranks == 1 ? "1" : "2", "--ntasks", std::to_string(ranks)} +
            runs_.command("out", flags_ + engine, runs_.with(fault)),
        {.deadline = std::chrono::minutes(10)});
  }

  void kill_in(const Phase& phase) {
    const int ranks = 1 + below(3);
    Fault fault{phase.any_rank ? below(ranks) : 0,
                phase.call,
                phase.text,
                1 + below(phase.calls),
                std::to_string(SIGKILL),
                below(phase.milliseconds + 1)};
    // The kill hits that rank, or all ranks at once as in a power failure. During a step it may hit any rank.
    fault.victim = std::array{fault.rank, fault.rank, -1, below(ranks)}.at(
        below(phase.milliseconds > 0 && phase.calls > 1 ? 4 : 3));
    const int64_t newest = runs_.checkpoints("out").back();
    const Outcome outcome = start(ranks, fault);
    INFO(phase.name << " on " << ranks << " ranks:\n" << outcome.out << outcome.err);
    REQUIRE(runs_.fired());
    REQUIRE(outcome.status != 0);
    REQUIRE(outcome.status != kStopped);
    ++kills_[phase.name];
    if (outcome.out.find("resume ") != std::string::npos)
      CHECK_THAT(outcome.out, has(fmt::format("after step {},", newest)));
    const std::vector<int64_t> steps = runs_.checkpoints("out");
    REQUIRE(steps.size() >= 2);
    REQUIRE(steps.back() >= newest);
    for (const int64_t step : steps)
      REQUIRE(inspect_checkpoint(runs_ / ("out/" + checkpoint_name(step))).damage.value_or("").empty());
  }

  Cluster cluster_{{.gpus = 0}};
  Runs runs_;
  size_t kill_count_;
  Command flags_;
  std::mt19937 random_{6};
  std::map<std::string, int> kills_;
};

TEST_CASE("a run that is killed once in every phase ends with the losses of an uninterrupted run") {
  Campaign(kPhases.size() + kLastPhases.size()).run();
}

TEST_CASE("a run that is killed 200 times ends with the losses of an uninterrupted run", "[full]") {
  Campaign(200).run();
}

}  // namespace
}  // namespace strain::test
