#include <csignal>

#include "runtime/launcher.h"
#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "trainer/checkpoint/catalog.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// Returns a command prefix that makes only rank 1 run `script` before the program.
Command on_rank_1(const std::string& script) {
  return {"sh", "-c", "if [ $PMIX_RANK = 1 ]; then " + script + "; fi; exec \"$@\"", "sh"};
}

std::string the_error(const Outcome& outcome) {
  INFO(outcome.out << outcome.err);
  CHECK(outcome.status == 1);
  REQUIRE(errors(outcome).size() == 1);
  return errors(outcome)[0];
}

// Runs `script`, with `command` as its arguments and a private tmpfs of this size mounted at `disk`.
Outcome on_small_disk(const Runs& runs, const std::string& size, const std::string& script,
                      const Command& command) {
  const Command unshare{"unshare", "--map-root-user", "--mount"};
  if (run(unshare + Command{"true"}).status != 0) skip("this user may not make a mount namespace");
  fs::create_directories(runs / "disk");
  return run(
      unshare +
      Command{"sh", "-c",
              fmt::format("cd \"$0\" && mount -t tmpfs -o size={} none disk || exit 9\n{}", size, script),
              runs.path()} +
      command);
}

TEST_CASE("ranks with different flags, configurations, data or builds fail with one message") {
  Runs runs;
  const std::string host = host_name();
  const auto with_flag = [&](const std::string& flag) {
    return the_error(runs.train(3, "out", {}, on_rank_1("set -- \"$@\" " + flag)));
  };
  CHECK_THAT(with_flag("--save_steps=5"),
             has("--save_steps is 5 for rank 1 on " + host + ", and 4 for rank 0"));
  CHECK_THAT(with_flag("--deepspeed=" + runs.write("ds.json", R"({"zero_optimization": {"stage": 3}})")),
             has("the ZeRO stage is 3 for rank 1 on " + host));

  fs::permissions(runs.write("other-strain", contents(build_dir() / "bin/strain") + '\0'),
                  fs::perms::owner_all);
  CHECK_THAT(
      the_error(runs.train(2, "out", {}, on_rank_1("shift; set -- " + runs / "other-strain" + " \"$@\""))),
      has("the build of strain") && has("rank 1 on " + host));

  // The second rank's node has a stale copy.
  runs.write("node0/records.jsonl", contents(runs.train_file));
  runs.write("node1/records.jsonl", contents(runs.train_file));
  runs.replace("node1/records.jsonl", "\"summary\": \"", "\"summary\": \"ba ");
  runs.train_file = "records.jsonl";
  CHECK_THAT(
      the_error(runs.train(2, "out", {}, {"sh", "-c", R"(cd "$0$PMIX_RANK" && exec "$@")", runs / "node"})),
      has("records.jsonl") && has("rank 1 on " + host));
}

TEST_CASE("an output folder that a rank does not share is refused, unless nothing is to be saved") {
  const Runs runs;
  const Command elsewhere = on_rank_1("set -- \"$@\" --output_dir=" + runs / "local");
  CHECK_THAT(the_error(runs.train(2, "out", {}, elsewhere)),
             has("rank 1 on " + host_name() + " does not see the output folder"));
  runs.train_ok(2, "out", {"--save_strategy=no"}, elsewhere);
  CHECK(fs::exists(runs / "out/model.safetensors"));
}

TEST_CASE("checkpoints that will not fit on the disk are refused at the start, with a limit that would fit") {
  const Runs runs;
  // A checkpoint takes 2.4 MiB, and the model 0.8.
  const Command train = runs.command("disk/out", {"--save_steps=1"});
  CHECK_THAT(the_error(on_small_disk(runs, "9m", "\"$@\"", train)),
             has("12 checkpoints of 3 MiB") && has("--save_total_limit 2"));
  const Outcome limited =
      on_small_disk(runs, "9m", R"("$@" --max_steps=6 && "$@")", train + Command{"--save_total_limit=2"});
  INFO(limited.err);
  CHECK(limited.status == 0);
  const Command endless =
      runs.command("disk/out", {"--max_steps=1000000"}, runs.with(signal_at_step(1, SIGUSR1)));
  const Outcome warned = on_small_disk(runs, "300m", "\"$@\"", endless);
  CHECK(warned.status == kStopped);
  CHECK_THAT(warned.err, has("warning: ") && has("250000 checkpoints"));
}

TEST_CASE("a full disk fails the job with one message, and no checkpoint is lost") {
  const Runs runs;
  const Command mode = GENERATE(Command{}, Command{"--save_in_background=false"});
  // Another program fills the disk just before the second save starts.
  const Command train = mpirun(2) + runs.command("disk/out", mode,
                                                 runs.with({.call = "write",
                                                            .text = "metrics.jsonl",
                                                            .count = 8,
                                                            .action = std::to_string(SIGSTOP),
                                                            .victim = 0}));
  const Outcome outcome = on_small_disk(runs, "10m", R"sh(
      "$@" &
      until [ -e fault/fired ] && grep -q ') T ' "/proc/$(cat fault/pid0)/stat"; do sleep 0.05; done
      head -c $(( $(stat -f -c '%a * %S' disk) - 300000 )) /dev/zero > disk/filler
      kill -CONT "$(cat fault/pid0)"
      wait $!
      status=$?
      cp -r disk/out out
      exit $status)sh",
                                        train);
  CHECK_THAT(the_error(outcome),
             has("No space left on device") && has(" on " + host_name()) && has("error: rank "));
  CHECK(runs.checkpoints("out") == std::vector<int64_t>{4});
  CHECK_THAT(runs.train_ok(2, "out").out, has("after step 4"));
  CHECK(runs.metrics("out").size() == 12);
}

TEST_CASE("a save, a load or a final export that takes longer than --ddp_timeout does not time out",
          "[full]") {
  const Runs runs;
  const auto slow = [&](int rank, const char* call, const char* text) {
    return runs.with({.rank = rank, .call = call, .text = text, .action = "sleep", .milliseconds = 7000});
  };
  const Command impatient{"--ddp_timeout=3"};
  runs.train_ok(2, "out", impatient, slow(1, "pwrite", "tmp-checkpoint-4"));
  CHECK(runs.fired());
  runs.train_ok(2, "out", impatient + Command{"--max_steps=13"}, slow(0, "write", "tmp-model-"));
  CHECK(runs.fired());
  runs.train_ok(2, "out", impatient + Command{"--max_steps=14"}, slow(1, "pread", "checkpoint-13"));
  CHECK(runs.fired());
}

}  // namespace
}  // namespace strain::test
