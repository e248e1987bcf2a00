// Tests time limits, signals and sbatch/requeue.sbatch on the test cluster.
#include <cmath>
#include <csignal>
#include <thread>

#include "tests/checkpoint/runs.h"
#include "tests/cluster/cluster.h"
#include "tests/support/catch.h"
#include "trainer/run/saving/time_limit.h"

namespace strain::test {
namespace {

using namespace std::chrono_literals;

// A job of two ranks whose run would take hours.
class LongJob {
 public:
  explicit LongJob(const Command& sbatch, const Command& flags = {}) {
    const std::string path = (build_dir() / "bin:").string() + std::getenv("PATH");
    const Outcome submitted =
        cluster_.run_ok(Command{"sbatch", "--parsable", "--chdir", runs.path(), "--output=job.log"} + sbatch +
                            runs.flags("out") + kFlags + flags,
                        {.environment = {{"PATH", path},
                                         {"OMP_NUM_THREADS", "1"},
                                         {"STRAIN_DATA_CACHE", runs / "cache"},
                                         {"SQUEUE_PARTITION", "other"}}});
    id_ = std::to_string(std::stoi(submitted.out));
  }

  std::string log() const {
    return std::filesystem::exists(runs / "job.log") ? contents(runs / "job.log") : "";
  }

  std::string state() const {
    std::string text =
        cluster_.run_ok({"squeue", "--noheader", "--states=all", "--format=%T", "--jobs", id_}).out;
    return text.substr(0, text.find('\n'));
  }

  // Runs the command with the job's id as its last argument.
  void control(const Command& command) const { cluster_.run_ok(command + Command{id_}); }
  void update(const std::string& setting) const {
    cluster_.run_ok({"scontrol", "update", "JobId=" + id_, setting});
  }

  void await(const std::function<bool()>& condition) const {
    for (const auto deadline = std::chrono::steady_clock::now() + 4min; !condition();
         std::this_thread::sleep_for(250ms)) {
      if (std::chrono::steady_clock::now() > deadline) FAIL("the job is " << state() << ":\n" << log());
    }
  }

  void await_state(const std::string& wanted) const {
    await([&] { return state() == wanted; });
  }

  // Waits until the job has logged steps beyond its newest checkpoint.
  void await_training() const {
    const std::vector<int64_t> saved = runs.checkpoints("out");
    const std::string line = "{\"step\":" + std::to_string(2 + (saved.empty() ? 0 : saved.back())) + ",";
    await([&] {
      return std::filesystem::exists(runs / "out/metrics.jsonl") &&
             contents(runs / "out/metrics.jsonl").find(line) != std::string::npos;
    });
  }

  // Shortens the time for which Slurm holds back a requeued job. Some delay must stay, because a node refuses
  // a credential made in the same second in which it revoked the last one.
  void restart() const {
    await_state("PENDING");
    update("StartTime=now+2");
  }

  // Checks that the job has saved its last step, and has logged every step once.
  void check_nothing_is_lost() const {
    INFO(log());
    const std::vector<Line> lines = runs.metrics("out");
    REQUIRE_FALSE(runs.checkpoints("out").empty());
    CHECK(runs.checkpoints("out").back() == std::ssize(lines));
    CHECK(lines.back().step == std::ssize(lines));
    CHECK_THAT(log(), !has("strain: error") && !has("first failure") && !has("the step failed"));
  }

  Runs runs;

 private:
  inline static const Command kFlags{"--max_steps=1000000", "--save_strategy=no",
                                     "--lr_scheduler_type=constant", "--per_device_train_batch_size=1"};

  Cluster cluster_{{.gpus = 0, .slurm_conf = "KillWait=30"}};
  std::string id_;
};

Command requeue_script() { return {source_dir() / "sbatch/requeue.sbatch", "out"}; }

TEST_CASE("the requeue script loses no step to SIGUSR1, scontrol requeue or scancel") {
  const LongJob job(requeue_script(), {"--overwrite_output_dir"});
  job.await_training();
  job.control({"scancel", "--signal=USR1"});
  job.await_state("PENDING");
  job.check_nothing_is_lost();
  job.restart();
  job.await_training();
  job.control({"scontrol", "requeue"});
  job.await_state("PENDING");
  job.check_nothing_is_lost();
  job.restart();
  job.await_training();
  job.control({"scancel"});
  job.await_state("CANCELLED");
  job.check_nothing_is_lost();
  CHECK_THAT(job.log(), has("ignores --overwrite_output_dir"));
}

TEST_CASE("the requeue script ends when training is done, or fails without progress") {
  const bool sound = GENERATE(true, false);
  const LongJob job(requeue_script(), {"--max_steps=3", sound ? "--seed=1" : "--train_file=absent.jsonl"});
  job.await_state(sound ? "COMPLETED" : "FAILED");
  CHECK_THAT(job.log(), has(sound ? "the model is in" : "not requeued"));
}

TEST_CASE("with no signal, a run saves ahead of its time limit, also one that was changed", "[full]") {
  const LongJob job(Command{"--time=1"} + requeue_script());
  job.await_state("RUNNING");
  job.await_state("PENDING");
  job.check_nothing_is_lost();
  CHECK_THAT(job.log(), has("the job's time is nearly up") && !has("DUE TO TIME LIMIT"));

  job.update("TimeLimit=1");
  job.restart();
  job.await_training();
  job.update("TimeLimit=2");
  std::this_thread::sleep_for(1min);
  CHECK(job.state() == "RUNNING");
  job.await_state("PENDING");
  job.check_nothing_is_lost();
  CHECK_THAT(job.log(), !has("DUE TO TIME LIMIT"));
}

TEST_CASE("a job asks squeue about four times an hour, and always again well before its end") {
  for (const double limit : {600.0, 4 * 3600.0, 7 * 86400.0}) {
    int polls = 0;
    for (double running = 0; limit - running > 30; ++polls) {
      const double pause = seconds_to_next_poll(running, limit - running);
      REQUIRE(pause <= std::min(900.0, (limit - running) / 2));
      running += pause;
    }
    CHECK(polls < 15 + 4 * limit / 3600);
  }
  CHECK(seconds_to_next_poll(3600, INFINITY) == 900);
}

TEST_CASE("a run saves ahead of a time limit that was lowered", "[full]") {
  const LongJob job(Command{"--time=60"} + requeue_script());
  job.await_training();
  job.update("TimeLimit=2");
  job.await_state("PENDING");
  job.check_nothing_is_lost();
  CHECK_THAT(job.log(), has("the job's time is nearly up") && !has("DUE TO TIME LIMIT"));
}

TEST_CASE("a plain script's run saves when the job is cancelled", "[full]") {
  const ScratchDir scripts;
  const LongJob job(
      {"--nodes=2", scripts.write("plain.sbatch", "#!/bin/sh\nsrun --deepspeed strain train \"$@\"\n")});
  job.await_training();
  job.control({"scancel"});
  job.await_state("CANCELLED");
  job.check_nothing_is_lost();
}

TEST_CASE("without squeue, the job's end is taken from SLURM_JOB_END_TIME, or the user is warned") {
  const Runs runs;
  const Command no_squeue{"PATH=" + runs.path().string(), "SLURM_JOB_ID=7"};
  const Outcome stopped = runs.train(
      1, "out", {}, no_squeue + Command{"SLURM_JOB_END_TIME=" + std::to_string(std::time(nullptr) + 5)});
  CHECK(stopped.status == kStopped);
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{1});
  CHECK_THAT(runs.train_ok(1, "out", {}, no_squeue).err, has("--signal=USR1"));
}

}  // namespace
}  // namespace strain::test
