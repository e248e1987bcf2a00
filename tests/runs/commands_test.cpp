// Tests strain generate and strain evaluate on pretrained models, and training with tokens that the user
// adds.
#include <nlohmann/json.hpp>

#include "tests/oracle/training.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {

using nlohmann::json;

TEST_CASE("generated text and its ROUGE match transformers, also with weights that are sharded over ranks") {
  const std::string articles = source_dir() / "tests/oracle/articles.jsonl";
  const json theirs =
      json::parse(run_ok({python(), source_dir() / "tests/runs/generations.py", articles}).out);
  const auto generated = [](const Command& flags) {
    return json::parse(run_ok(strain("generate") + Command{"--json"} + flags).out);
  };
  json first;
  std::istringstream(contents(articles)) >> first;
  CHECK(generated({"--model_name_or_path", kT5Small, "--task=summarization", "--max_length=45", "--prompt",
                   first["text"]}) == theirs["task"]);
  const Command gpt2{"--model_name_or_path=openai-community/gpt2", "--prompt=The cluster has"};
  CHECK(generated(gpt2) == theirs["greedy"]);
  CHECK(generated(gpt2 + Command{"--num_beams=3"}) == theirs["beams"]);
  const json sampled = generated(gpt2 + Command{"--do_sample"});
  CHECK(sampled == generated(gpt2 + Command{"--do_sample"}));
  CHECK(sampled != generated(gpt2 + Command{"--do_sample", "--seed=1"}));

  // In the second round of three records, one rank has none.
  const Command scoring{"--model_name_or_path",
                        kT5Small,
                        "--validation_file",
                        articles,
                        "--source_prefix=summarize: ",
                        "--generation_max_length=28",
                        "--num_beams=2"};
  const ScratchDir out;
  run_ok(mpirun(3) + strain_train() + scoring +
         Command{"--train_file", articles, "--learning_rate=0", "--max_steps=1", "--zero_stage=3",
                 "--predict_with_generate", "--per_device_eval_batch_size=1", "--save_strategy=no",
                 "--output_dir", out.path()});
  for (const json& ours :
       {json::parse(run_ok(strain("evaluate") + scoring + Command{"--task=summarization", "--json"}).out),
        json::parse(contents(out / "eval.jsonl"))}) {
    for (const char* name : {"rouge1", "rouge2", "rougeL"}) {
      CHECK(theirs[name] > 0);
      CHECK(ours.at(name).get<double>() == Approx(theirs[name].get<double>()).epsilon(1e-12));
    }
  }
}

TEST_CASE("standard input that is one endless line, or cannot be read, is refused") {
  const auto complaint = [](const std::string& input) {
    const Command redirected{"sh", "-c", R"(exec "$@" < "$0")", input};
    return run(redirected + Command{build_dir() / "bin/strain", "tokenize", "--tokenizer_name", kT5Small})
        .err;
  };
  CHECK_THAT(complaint("/dev/zero"), has("line 1: it is longer than 64 MiB"));
  CHECK_THAT(complaint("/"), has("line 1: cannot read it"));
}

TEST_CASE("a new Llama learns a chat by heart, in a format whose tokens its vocabulary lacked") {
  const ScratchDir folder;
  const std::string chats = folder.write("chats.jsonl", R"(
      {"messages": [{"role": "user", "content": "Which queue?"}, {"role": "assistant", "content": "The short one."}]}
      {"messages": [{"role": "user", "content": "How many nodes?"}, {"role": "assistant", "content": "Just two"}]})");
  const Command shape{
      "--model_type=llama", "--tokenizer_name=openai-community/gpt2", "--chat_template=chatml",
      "--config_overrides=hidden_size=32,intermediate_size=48,num_hidden_layers=2,num_attention_heads=2"};
  const Command train =
      strain("train") + shape + Command{"--task=sft", "--train_file", chats, "--output_dir", folder / "out"};
  run_ok(mpirun(2) + train +
         Command{"--max_steps=60", "--learning_rate=0.02", "--zero_stage=3", "--save_strategy=no"});

  const Command model{"--model_name_or_path", folder / "out", "--task=sft"};
  CHECK(json::parse(contents(folder / "out/config.json"))["vocab_size"] == 50257 + 2);
  CHECK(run_ok(strain("generate") + model, {.input = "Which queue?\nHow many nodes?\n"}).out ==
        "The short one.\nJust two\n");
  const json scores =
      json::parse(run_ok(strain("evaluate") + model + Command{"--validation_file", chats, "--json"}).out);
  CHECK(scores["accuracy"] == 1);

  CHECK_THAT(run(strain("evaluate") + model + Command{"--task=mlm", "--validation_file", chats}).err,
             has("Give --task clm or sft"));
  CHECK_THAT(run(strain("plan") + shape + Command{"--config_overrides=hiden_size=3"}).err,
             has("no setting \"hiden_size\""));
}

}  // namespace strain::test
