// Tests how records become pairs, through strain preview and strain plan.
#include "tests/support/catch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

TEST_CASE("every form of a conversational pair gives the same example") {
  const std::string records =
      R"({"prompt": [{"role": "user", "content": "q"}], "chosen": [{"role": "assistant", "content": "a"}], "rejected": [{"role": "assistant", "content": "b"}]}
{"chosen": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}], "rejected": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "b"}]}
{"prompt": "q", "score_chosen": 1, "chosen": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}], "rejected": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "b"}]}
{"conversations": [{"from": "human", "value": "q"}], "chosen": {"from": "gpt", "value": "a"}, "rejected": {"from": "gpt", "value": "b"}}
{"chosen_messages": [{"role": "user", "content": [{"type": "text", "value": "q"}], "loss_weight": 0.0}, {"role": "assistant", "content": "a", "loss_weight": 1.0}], "rejected_messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "b"}]}
{"instruction": "q", "input": "", "chosen": "a", "rejected": "b"}
{"prompt": "q", "chosen": "a", "rejected": "b"}
{"prompt": "[{\"role\": \"user\", \"content\": \"q\"}]", "chosen": "[{\"role\": \"assistant\", \"content\": \"a\"}]", "rejected": "[{\"role\": \"assistant\", \"content\": \"b\"}]"})";
  const Outcome shown =
      TaskFolder().preview("llama", records, {"--task=dpo", "--chat_template=chatml", "--examples=9"});
  INFO(shown.out << shown.err);
  const std::string prompt = "<|im_start|>user\nq<|im_end|>\n<|im_start|>assistant\n";
  CHECK(occurrences(shown.out, "--- chosen:\n" + prompt + "⟦a<|im_end|>\n⟧\n--- rejected:\n" + prompt +
                                   "⟦b<|im_end|>\n⟧") == 8);
  CHECK_THAT(shown.err, has(R"(did not read "prompt" and "score_chosen")"));
}

TEST_CASE("two texts' common start is their prompt, and it never ends inside a character") {
  const Outcome shown = TaskFolder().preview("llama", "chosen,rejected\nso yes,so no\ncafé,cafè\n",
                                             {"--task=dpo"}, "pairs.csv");
  CHECK_THAT(shown.out,
             has("so⟦ yes</s>⟧\n--- rejected:\nso⟦ no</s>⟧") && has("caf⟦é</s>⟧\n--- rejected:\ncaf⟦è</s>⟧"));
}

TEST_CASE("a long pair is cut or left out, and the user is told") {
  const TaskFolder folder;
  const std::string records = R"({"prompt": "abcdef", "chosen": "gh", "rejected": "i"}
{"prompt": "a", "chosen": "bcdef", "rejected": "g"}
{"prompt": "a", "chosen": "b", "rejected": "c"})";
  const Outcome start = folder.preview("llama", records, {"--task=dpo", "--max_length=4"});
  CHECK_THAT(start.out, has("a⟦bcd⟧\n--- rejected:\na⟦g</s>⟧") && has("2 examples"));
  CHECK_THAT(start.err,
             has("left out 1 of 3 pairs whose prompt alone fills 4 tokens") && has("cut 1 of 3 pairs"));
  const Outcome prompt =
      folder.preview("llama", records, {"--task=dpo", "--max_length=4", "--max_prompt_length=2"});
  CHECK_THAT(prompt.out, has("\nef⟦gh⟧\n--- rejected:\nef⟦i</s>⟧"));
  const Outcome reward = folder.preview("llama", records, {"--task=reward", "--max_length=4"});
  // The EOS token pads, so the head reads the token before it.
  CHECK_THAT(reward.out, has("a⟦b⟧</s>\n--- rejected:\na⟦c⟧</s>") && has("1 example,"));
  CHECK_THAT(reward.err, has("left out 2 of 3 pairs of more than 4 tokens"));
}

TEST_CASE("a bad pair or a bad loss is refused, with its place and a remedy") {
  const TaskFolder folder;
  const std::string good = R"({"prompt": "q", "chosen": "a", "rejected": "b"})"
                           "\n";
  for (
      const auto& [record, message] : std::vector<std::pair<std::string, std::string>>{
          {R"({"prompt": "q", "chosen": "a"})", "the pair has no rejected answer"},
          {R"({"prompt": "q", "chosen": "a", "rejected": ""})", "the pair has no rejected answer"},
          {R"({"prompt": "q", "completion": "a"})", "the record holds no pair of answers"},
          {R"({"chosen": [{"role": "assistant", "content": "a"}], "rejected": [{"role": "user", "content": "q"}]})",
           R"("rejected" does not end with the assistant's answer)"},
          {R"({"prompt": "q", "chosen": {"role": "assistant", "content": "a", "weight": 0}, "rejected": "b"})",
           R"("chosen" marks some of its answer)"},
          {R"({"prompt": "q", "chosen": "a", "rejected": "b", "margin": "wide"})",
           R"("margin" is not a number)"}}) {
    const Outcome outcome = folder.preview("llama", good + record, {"--task=reward"});
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, has("records.jsonl, line 2: " + message));
  }
  CHECK_THAT(folder.preview("llama", good, {"--task=dpo", "--loss_type=robust"}).err,
             has("--loss_type robust is not supported. The choices for --task dpo are sigmoid, ipo"));
  CHECK_THAT(folder.preview("llama", good, {"--task=dpo", "--loss_weights", "1", "2"}).err,
             has("one weight for each loss"));
  CHECK_THAT(folder.preview("llama", good, {"--task=reward", "--beta=0.3"}).err,
             has("--beta: no effect on this --task"));
  CHECK_THAT(folder.preview("bert", good, {"--task=dpo"}).err,
             has("Give --task mlm or reward or classification"));
}

TEST_CASE("the public files of pairs are read whole") {
  const TaskFolder folder;
  for (const auto& [name, count] : {std::pair{"dpo_en_demo.json", 300}, std::pair{"v1_dpo_demo.jsonl", 10}}) {
    const Outcome shown =
        folder.preview("llama", contents(corpus_dir() / "text/preference" / name),
                       {"--task=dpo", "--chat_template=chatml", "--max_prompt_length=512"}, name);
    CHECK_THAT(shown.out, has("training  " + std::to_string(count) + " examples"));
  }
}

TEST_CASE("a plan counts both sequences of a pair, and a reward model has no language-model head") {
  const TaskFolder folder;
  const auto plan = [&](const std::string& task, const std::string& batch) {
    return parse_json_lines(
        run_ok(folder.command({"plan", "--json", "--config_name=" + folder / "llama", "--task=" + task,
                               "--per_device_train_batch_size=" + batch}))
            .out)[0];
  };
  const nlohmann::json tuned = plan("sft", "8");
  CHECK(plan("dpo", "4")["activation_bytes_per_rank"] == tuned["activation_bytes_per_rank"]);
  CHECK(plan("reward", "4")["parameters"] == tuned["parameters"].get<int>() - 257 * 32 + 32);
}

}  // namespace
}  // namespace strain::test
