// Tests how strain generate reads prompts from its standard input.
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

// The model's large random weights make its answer depend on every token of the prompt.
struct TinyModel {
  TinyModel() {
    const std::string shape =
        "--config_overrides=hidden_size=16,intermediate_size=16,num_hidden_layers=1,num_attention_heads=2,"
        "num_key_value_heads=2,initializer_range=0.5";
    run_ok({strain, "train", "--task=sft", "--train_file",
            dir.write("a.jsonl", R"({"dialogue": ["a", "b"]})"), "--model_type=llama",
            "--tokenizer_name=HuggingFaceTB/SmolLM2-135M-Instruct", shape, "--max_steps=1",
            "--save_strategy=no", "--output_dir", dir / "out"});
  }

  ScratchDir dir;
  std::string strain = build_dir() / "bin/strain";
  Command generate{strain, "generate", "--model_name_or_path", dir / "out", "--max_new_tokens=4", "--json"};
};

TEST_CASE_METHOD(TinyModel,
                 "a line that is a JSON record is read as one, and gets the model's generation prompt") {
  const std::string question = "<|im_start|>user\nWhich queue?<|im_end|>\n<|im_start|>assistant\n";
  const std::string usual = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
  const auto spelled = [&](const std::string& system) {
    return "--prompt=<|im_start|>system\n" + system + "<|im_end|>\n" + question;
  };
  const std::string expected =
      run_ok(generate + Command{spelled(usual), spelled(usual), spelled("Be brief.")}).out;
  REQUIRE_FALSE(expected.ends_with(expected.substr(0, expected.find('\n') + 1)));
  const Outcome found = run(generate + Command{"--task=sft"}, {.input = R"(Which queue?
{"prompt": "Which queue?", "id": 1}
{"system": "Be brief.", "messages": [{"role": "user", "content": "Which queue?"}], "id": 2}
{"question": "Which queue?"}
)"});
  CHECK(found.out == expected);
  CHECK(found.status == 1);
  CHECK(occurrences(found.err, "did not read \"id\"") == 1);
  CHECK_THAT(found.err, has("standard input, line 4: the record has \"question\""));
  CHECK_THAT(run(generate, {.input = R"({"messages": [{"role": "user", "content": "a"}]})"}).err,
             has("Give --task sft"));
}

TEST_CASE_METHOD(TinyModel, "when several ranks run generate, only rank 0 answers") {
  const auto as_task = [&](const char* rank) {
    return run_ok(generate,
                  {.environment = {{"RANK", rank}, {"WORLD_SIZE", "2"}}, .input = "Which queue?\n"});
  };
  CHECK(occurrences(as_task("0").out, "\n") == 1);
  const Outcome second = as_task("1");
  CHECK(second.out.empty());
  CHECK_THAT(second.err, has("only the first answers prompts"));
}

}  // namespace
}  // namespace strain::test
