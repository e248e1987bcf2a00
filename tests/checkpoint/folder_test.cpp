// Tests what a run does with an output folder that is already in use or has files in it.
#include <algorithm>
#include <csignal>
#include <future>

#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Steps = std::vector<int64_t>;

TEST_CASE("a finished run is left alone, and can be extended") {
  const Runs runs;
  const Command constant{"--lr_scheduler_type=constant"};
  runs.train_ok(1, "out", constant + Command{"--max_steps=6"});
  const auto finished = runs.files("out");
  CHECK_THAT(runs.train_ok(1, "out", constant + Command{"--max_steps=6"}).out, has("already finished"));
  CHECK_THAT(runs.train_ok(1, "out", constant + Command{"--max_steps=3"}).out, has("already finished"));
  CHECK(runs.files("out") == finished);

  CHECK_THAT(runs.train_ok(1, "out", constant).err, has("had 6 steps in all, and now has 12"));
  runs.train_ok(1, "unbroken", constant);
  CHECK(runs.checkpoints("out") == Steps{4, 6, 8, 12});
  CHECK(exact(runs.metrics("out")) == exact(runs.metrics("unbroken")));
  CHECK(contents(runs / "out/model.safetensors") == contents(runs / "unbroken/model.safetensors"));
}

TEST_CASE("a run goes back to an older checkpoint once, and keeps the later ones") {
  const Runs runs;
  runs.train_ok(1, "out");
  const std::vector<Line> first = runs.metrics("out");
  const Command back{"--resume_from_checkpoint", runs / "out/checkpoint-4/", "--learning_rate=0.001",
                     "--accept_changes"};
  REQUIRE(runs.train(1, "out", back, runs.with(signal_at_step(1, SIGUSR1))).status == kStopped);
  CHECK(runs.checkpoints("out") == Steps{4, 6});
  CHECK(exact(runs.metrics("out/superseded-checkpoint-12")) == exact(first));
  CHECK_THAT(runs.train_ok(1, "out", back).out, has("after step 6"));
  const std::vector<Line> second = runs.metrics("out");
  REQUIRE(second.size() == 12);
  CHECK(second[3].exact == first[3].exact);
  CHECK(second[4].learning_rate == Approx(first[4].learning_rate / 3));

  const Command aside{"--resume_from_checkpoint", runs / "out/superseded-checkpoint-8"};
  runs.train_ok(1, "branch", aside);
  CHECK(exact(runs.metrics("branch")) == exact({first.begin() + 8, first.end()}));
  CHECK_THAT(runs.train(1, "branch", {"--resume_from_checkpoint", runs / "out"}).err,
             has("has checkpoints of its own"));
  CHECK_THAT(runs.train(1, "new", {"--resume_from_checkpoint", runs.path()}).err,
             has("neither is nor holds a checkpoint"));
  CHECK_THAT(runs.train(1, "new", {"--resume_from_checkpoint=True"}).err,
             has("neither is nor holds a checkpoint"));
}

TEST_CASE("a restarted step ignores --overwrite_output_dir once an attempt has begun to train") {
  const Runs runs;
  runs.train_ok(1, "out", {"--max_steps=2"});
  const Command flags{"--overwrite_output_dir", "--max_steps=3", "--seed=1"};
  CHECK_THAT(runs.train_ok(1, "out", flags, {"STRAIN_RESTART_ID=a", "STRAIN_RESTART_COUNT=1"}).out,
             !has("already finished") && !has("after step"));
  CHECK_THAT(runs.train_ok(1, "out", flags, {"STRAIN_RESTART_ID=a", "STRAIN_RESTART_COUNT=2"}).out,
             has("already finished"));
}

TEST_CASE("the flag --overwrite_output_dir starts afresh, but not on a requeue or after a mistake") {
  const Runs runs;
  runs.train_ok(1, "finished");
  runs.copy_cut_short("finished", "out", 8);
  runs.write("out/notes.txt", "mine");
  const Command overwrite{"--overwrite_output_dir"};
  CHECK(runs.train(1, "out", overwrite + Command{"--train_file", runs / "absent.jsonl"}).status == 1);
  CHECK_THAT(runs.train_ok(1, "out", overwrite, {"SLURM_RESTART_COUNT=1"}).out, has("after step 8"));
  runs.train_ok(1, "out", overwrite + Command{"--seed=1", "--max_steps=5"});
  CHECK(runs.checkpoints("out") == Steps{4, 5});
  CHECK(runs.metrics("out").size() == 5);
  CHECK(contents(runs / "out/notes.txt") == "mine");
}

TEST_CASE("a run that died before its first checkpoint starts again, and another run's output is refused") {
  const Runs runs;
  REQUIRE(runs.train(1, "out", {}, runs.with(signal_at_step(3, SIGKILL))).status == 128 + SIGKILL);
  const Fault in_set_up{.call = "rename", .text = ".strain-unfinished", .action = std::to_string(SIGKILL)};
  REQUIRE(runs.train(1, "out", {}, runs.with(in_set_up)).status == 128 + SIGKILL);
  runs.train_ok(1, "out", {"--save_strategy=no"});
  CHECK(runs.files("out", ".partial").empty());
  CHECK(runs.metrics("out").size() == 12);
  CHECK(runs.checkpoints("out").empty());
  CHECK_THAT(runs.train(1, "out").err, has("already holds model.safetensors"));
  runs.write("theirs/checkpoint-500/trainer_state.json", "{}");
  CHECK_THAT(runs.train(1, "theirs").err, has("already holds checkpoint-500/trainer_state.json"));
}

TEST_CASE("a damaged checkpoint is named and skipped, and the run stops if all are damaged") {
  const Runs runs;
  runs.train_ok(2, "finished");
  runs.copy_cut_short("finished", "out", 8);
  const auto damage = [&](const std::string& file) {
    std::string bytes = contents(runs / file);
    bytes[bytes.size() / 2] ^= 1;
    runs.write(file, bytes);
  };
  // A different rank verifies each of these two files.
  damage("out/checkpoint-8/optimizer/exp_avg-00001-of-00005.safetensors");
  fs::copy(runs / "out", runs / "lost", fs::copy_options::recursive);
  damage("lost/checkpoint-4/model-00001-of-00005.safetensors");
  runs.write("out/metrics.jsonl", contents(runs / "out/metrics.jsonl") + R"({"step":13,"ep)");

  CHECK_THAT(runs.train_ok(2, "out").err,
             has("checkpoint-8 is damaged") && has("exp_avg-00001") && has("damaged-checkpoint-8"));
  CHECK(exact(runs.metrics("out")) == exact(runs.metrics("finished")));
  const auto before = runs.files("lost");
  const Outcome lost = runs.train(2, "lost");
  CHECK(lost.status == 1);
  REQUIRE(errors(lost).size() == 1);
  CHECK_THAT(errors(lost)[0], has("all of its checkpoints are damaged"));
  CHECK(runs.files("lost") == before);
}

TEST_CASE("checkpoints are saved by steps, epochs or time, and only the newest are kept") {
  const Runs runs;
  runs.train_ok(1, "limited", {"--save_steps=0.25", "--save_total_limit=2"});
  CHECK(runs.checkpoints("limited") == Steps{9, 12});
  runs.train_ok(1, "epochs", {"--save_strategy=epoch", "--per_device_train_batch_size=5"});
  CHECK(runs.checkpoints("epochs") == Steps{5, 10, 12});
  // Step 3 takes longer than the interval.
  runs.train_ok(
      1, "clock", {"--save_strategy=no", "--save_minutes=0.02", "--save_in_background=false"},
      runs.with(
          {.call = "write", .text = "metrics.jsonl", .count = 2, .action = "sleep", .milliseconds = 1500}));
  const Steps by_clock = runs.checkpoints("clock");
  CHECK(std::ranges::count(by_clock, 3) == 1);
  CHECK(by_clock.size() < 12);
}

TEST_CASE("training goes on while a checkpoint is written, unless the host has no room for a copy") {
  const Runs runs;
  const Fault slow{.call = "pwrite", .text = "tmp-checkpoint-4", .action = "sleep", .milliseconds = 3000};
  const auto step_5_precedes_checkpoint = [&](const std::string& output, const Command& under) {
    auto training = std::async(std::launch::async, [&, with = runs.with(slow)] {
      return runs.train_ok(1, output, {"--no_memory_check"}, under + with);
    });
    bool precedes = false;
    while (training.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (!runs.fired()) continue;
      precedes |= contents(runs / (output + "/metrics.jsonl")).find(R"({"step":5,)") != std::string::npos &&
                  runs.checkpoints(output).empty();
    }
    training.get();
    return precedes;
  };
  CHECK(step_5_precedes_checkpoint("roomy", {}));
  CHECK_FALSE(step_5_precedes_checkpoint("tight", {"SLURM_MEM_PER_NODE=1"}));
  CHECK(runs.files("tight", ".safetensors") == runs.files("roomy", ".safetensors"));
}

TEST_CASE("a second job in the folder is refused, and the first does not notice") {
  const Runs runs;
  const Command endless{"--max_steps=1000000", "--save_strategy=no", "--lr_scheduler_type=constant"};
  auto first = std::async(std::launch::async, [&, with = runs.with(signal_at_step(1, 0))] {
    return runs.train(1, "out", endless, with);
  });
  while (!runs.fired() && first.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
  }
  const Outcome second = runs.train(1, "out", {"--overwrite_output_dir"});
  const int pid = std::stoi(contents(runs / "fault/pid0"));
  kill(pid, SIGTERM);
  CHECK(first.get().status == kStopped);
  CHECK(second.status == 1);
  CHECK_THAT(second.err, has("in use by process " + std::to_string(pid)));
  const std::vector<Line> lines = runs.metrics("out");
  CHECK(runs.checkpoints("out") == Steps{std::ssize(lines)});
}

}  // namespace
}  // namespace strain::test
