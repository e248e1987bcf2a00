// Tests that DPO's reference stays the model that the run began with.
#include <cmath>

#include "tests/support/catch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

// The learning rate is constant, so that a longer run has the same steps.
class DpoFolder : public TaskFolder {
 public:
  Command dpo(const std::string& output, const Command& flags, int pairs = 64) const {
    return command(training(made_up_records("texts", pairs), output) +
                   Command{"--use_cpu", "--task=dpo", "--model_name_or_path=" + base,
                           "--lr_scheduler_type=constant", "--save_strategy=steps", "--save_steps=2"} +
                   flags);
  }

  const std::string base = language_model("llama");
  const std::string held_out = "--validation_file=" + write("held-out.jsonl", made_up_records("texts", 9, 2));
};

TEST_CASE("a DPO run that resumes or is extended keeps the reference that it began with") {
  const DpoFolder folder;
  const Command adapter = GENERATE(Command{}, Command{"--use_peft"});
  const auto train = [&](const std::string& output, const Command& flags) {
    return run(folder.dpo(output, adapter + Command{folder.held_out} + flags));
  };
  CHECK_THAT(train("whole", {"--max_steps=6"}).out, has("for 45 pairs"));
  const JsonLines whole = folder.log("whole/metrics.jsonl");
  CHECK(whole[0]["loss"] == Approx(std::log(2)).epsilon(1e-12));
  CHECK(whole[0]["rewards/margins"] == 0);
  const auto matches_whole = [&](const std::string& output) {
    return largest_error(folder.log(output + "/metrics.jsonl"), whole, "loss") == 0 &&
           largest_error({folder.log(output + "/eval.jsonl").back()}, folder.log("whole/eval.jsonl"),
                         "loss") == 0;
  };

  CHECK_THAT(train("parts", {"--max_steps=3"}).out, has("for 27 pairs"));
  CHECK_THAT(train("parts", {"--max_steps=6", "--beta=0.2"}).err, has("beta was 0.1, and is now 0.2"));
  CHECK_THAT(train("parts", {"--max_steps=6", "--model_name_or_path=" + folder / "parts/checkpoint-3"}).err,
             has("this is not the model that the run began with"));
  CHECK_THAT(train("parts", {"--max_steps=6"}).out, has("for 18 pairs"));
  CHECK(matches_whole("parts"));

  const Command back{"--max_steps=6", "--resume_from_checkpoint=" + folder / "whole/checkpoint-2"};
  CHECK_THAT(train("elsewhere", back).out, has("resume  after step 2") && !has("log-probabilities"));
  CHECK(folder.log("elsewhere/metrics.jsonl").back()["loss"] == whole.back()["loss"]);

  std::string bytes = contents(folder / "parts/.strain-reference");
  bytes[bytes.size() / 2] ^= 1;
  folder.write("parts/.strain-reference", bytes);
  CHECK_THAT(
      train("parts", {"--max_steps=6", "--resume_from_checkpoint=" + folder / "parts/checkpoint-2"}).err,
      has(".strain-reference is damaged"));
  CHECK(matches_whole("parts"));
}

TEST_CASE("a signal while the reference is computed keeps the pairs that are done") {
  const DpoFolder folder;
  const std::string script =
      R"("${@:2}" >"$1" & until grep -q computing "$1" || ! kill -0 $!; do sleep 0.01; done; kill -USR1 $!; wait $!)";
  const Command single{"--per_device_train_batch_size=1"};
  const Outcome stopped = run(Command{"bash", "-c", script, "bash", folder.write("output.txt", "")} +
                              folder.dpo("run", single, 5000));
  CHECK(stopped.status == 75);
  CHECK_THAT(contents(folder / "output.txt"), has("of 5000 pairs") && has("the same command resumes"));
  CHECK_THAT(run_ok(folder.dpo("run", single + Command{"--max_steps=8"}, 5000)).out,
             has("trained 8 steps") && !has("log-probabilities"));
}

TEST_CASE("strain evaluate compares a tuned model with the one that its run began with") {
  const DpoFolder folder;
  run_ok(folder.dpo("run", {folder.held_out, "--max_steps=4"}));
  const auto evaluate = [&](const std::string& model, const Command& flags = {}) {
    return run_ok(folder.command(Command{"evaluate", "--use_cpu", "--task=dpo", "--json",
                                         "--model_name_or_path=" + model, folder.held_out} +
                                 flags));
  };
  const JsonLines logged = folder.log("run/eval.jsonl");
  CHECK(logged[0]["rewards/margins"] > 0.01);
  for (const char* key : {"loss", "rewards/margins"})
    CHECK(largest_error(parse_json_lines(evaluate(folder / "run/checkpoint-4").out), logged, key) < 1e-6);

  const Outcome own = evaluate(folder.base);
  CHECK_THAT(own.err, has("the model is its own reference"));
  CHECK(parse_json_lines(own.out)[0]["loss"] == Approx(std::log(2)));
  const Outcome reversed = evaluate(folder.base, {"--ref_model_name_or_path=" + folder / "run"});
  CHECK(parse_json_lines(reversed.out)[0]["rewards/margins"] ==
        Approx(-logged[0]["rewards/margins"].get<double>()));
}

TEST_CASE("strain evaluate holds the reference of a QLoRA run in 4 bits, as the run did") {
  const DpoFolder folder;
  run_ok(folder.dpo(
      "run", {folder.held_out, "--max_steps=4", "--use_peft", "--load_in_4bit", "--use_bnb_nested_quant"}));
  const Outcome evaluated =
      run_ok(folder.command({"evaluate", "--use_cpu", "--task=dpo", "--json",
                             "--model_name_or_path=" + folder / "run", folder.held_out}));
  for (const char* key : {"loss", "rewards/margins"})
    CHECK(largest_error(parse_json_lines(evaluated.out), folder.log("run/eval.jsonl"), key) < 1e-6);
}

TEST_CASE("DPO has no dropout unless the user asks for it") {
  const DpoFolder folder;
  const Command flags{"--max_steps=1", "--config_overrides=attention_dropout=0.5"};
  run_ok(folder.dpo("without", flags));
  run_ok(folder.dpo("with", flags + Command{"--disable_dropout=false"}));
  CHECK(folder.log("without/metrics.jsonl")[0]["rewards/margins"] == 0);
  CHECK(folder.log("with/metrics.jsonl")[0]["rewards/margins"] != 0);
}

}  // namespace
}  // namespace strain::test
