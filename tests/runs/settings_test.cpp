// Tests that flags and overrides reach the run, runs.jsonl and the exported model.
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/config/options.h"
#include "trainer/config/words.h"

namespace strain::test {
namespace {

using nlohmann::json;

// A small Llama as transformers 5 stores it, with a tokenizer that has one token for each byte.
class SmallLlama : public ScratchDir {
 public:
  explicit SmallLlama(const json& changes = json::object()) {
    std::filesystem::copy(source_dir() / "tests/checkpoint/first-release/bytes", path() / "model");
    json config = R"({"model_type": "llama", "vocab_size": 257, "hidden_size": 32, "intermediate_size": 32,
        "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2, "bos_token_id": null,
        "eos_token_id": 256, "pretraining_tp": 1, "rope_parameters": {"rope_type": "default", "rope_theta": 100.0}})"_json;
    config.update(changes);
    write("model/config.json", config.dump());
    write(
        "records.jsonl",
        R"({"messages": [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "That one."}]})");
  }

  Outcome train(const std::string& output, const Command& more) const {
    return run(Command{"env", "-C", path(), "OMP_NUM_THREADS=1", build_dir() / "bin/strain", "train",
                       "--use_cpu", "--task=sft", "--config_name=model", "--tokenizer_name=model",
                       "--train_file=records.jsonl", "--max_steps=1", "--save_strategy=no",
                       "--data_cache_dir=cache", "--output_dir", output} +
               more);
  }

  double first_loss(const std::string& output, const Command& more) const {
    const Outcome outcome = train(output, more + Command{"--chat_template=plain"});
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return json::parse(contents(*this / (output + "/metrics.jsonl")))["loss"];
  }

  json in_transformers(const Command& outputs) const {
    return json::parse(
        run_ok(Command{"env", "-C", path(), python(), source_dir() / "tests/runs/read_export.py"} + outputs)
            .out);
  }
};

TEST_CASE(
    "an override of RoPE takes effect however the configuration stores it, and the export has one value") {
  const SmallLlama stored, wanted(R"({"rope_parameters": null, "rope_theta": 500000})"_json);
  const double loss = wanted.first_loss("out", {});
  CHECK(stored.first_loss("before", {}) != loss);
  CHECK(stored.first_loss("base", {"--config_overrides=rope_theta=500000"}) == loss);
  CHECK_FALSE(json::parse(contents(stored / "base/config.json")).contains("rope_theta"));
  const Command linear{R"(--config_overrides=rope_scaling={"rope_type": "linear", "factor": 2.0})"};
  CHECK(stored.first_loss("scaled", linear) ==
        wanted.first_loss("scaled", linear + Command{"--config_overrides=rope_theta=100"}));
  const json seen = stored.in_transformers({"base", "scaled"});
  CHECK(seen["base"]["rope"] == R"({"rope_type": "default", "rope_theta": 500000})"_json);
  CHECK(seen["scaled"]["rope"] == R"({"rope_type": "linear", "factor": 2, "rope_theta": 100})"_json);
}

TEST_CASE("an override wins over what transformers derived from the old value") {
  const SmallLlama qwen(
      R"({"model_type": "qwen2", "num_key_value_heads": 2, "layer_types": ["full_attention"]})"_json);
  const double plain = qwen.first_loss("plain", {});
  CHECK(qwen.first_loss(
            "windowed",
            {"--config_overrides=use_sliding_window=True,sliding_window=2,max_window_layers=0"}) != plain);
  CHECK(qwen.first_loss("deeper", {"--config_overrides=num_hidden_layers=2"}) != plain);
}

TEST_CASE("an override that cannot take effect is refused, or named if it only goes into the export") {
  const SmallLlama llama;
  const auto said = [&](const std::string& overrides) {
    return llama.train("out", {"--chat_template=plain", "--config_overrides", overrides}).err;
  };
  CHECK_THAT(said("dtype=bfloat16"), has("error") && has("sets \"dtype\" to \"float32\""));
  CHECK_THAT(said("vocab_size=100"), has("error") && has("no room for the tokenizer's 257 tokens"));
  CHECK_THAT(said("rope_factor=2"), has("error") && has("no setting \"rope_factor\""));
  CHECK_THAT(said("pretraining_tp=2"), !has("error") && has("\"pretraining_tp\" goes into config.json"));
}

TEST_CASE("an export has its tokenizer's special ids, and stops at the end of a turn in transformers") {
  const SmallLlama llama(R"({"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 3})"_json);
  llama.write("model/generation_config.json",
              R"({"bos_token_id": 1, "eos_token_id": [2, 4], "pad_token_id": 3})");
  std::filesystem::copy(source_dir() / "tests/checkpoint/first-release/bytes", llama / "other");
  // As in a base model, the template ends a turn with a token that is not the tokenizer's EOS.
  llama.write("other/chat_template.jinja",
              "{% for m in messages %}{{ m.role[0] }}{{ m.content }}<end>{% endfor %}{{ 'a' if "
              "add_generation_prompt }}");
  const Command other{"--tokenizer_name=other", "--add_special_tokens=<end>"};
  REQUIRE(llama.train("chat", other + Command{"--max_steps=80", "--learning_rate=0.02"}).status == 0);
  REQUIRE(llama.train("own", {"--chat_template=plain"}).status == 0);

  const json seen = llama.in_transformers({"chat", "own"});
  CHECK(seen["chat"]["tokenizer"] == R"([null, 256, null])"_json);
  CHECK(seen["chat"]["config"] == seen["chat"]["tokenizer"]);
  CHECK(seen["chat"]["generation"] == R"([null, [256, 257], null])"_json);
  CHECK(seen["chat"]["answer"] == "That one.<end>");
  CHECK(seen["own"]["config"] == R"([1, 256, 3])"_json);
  CHECK(seen["own"]["generation"] == R"([1, [256, 2, 4], 3])"_json);
}

TEST_CASE("a template's date is that of the run's first start, also after a resume") {
  const SmallLlama llama;
  const Command dated{
      "--save_strategy=steps", "--lr_scheduler_type=constant",
      "--chat_template={{ strftime_now('%d %b %Y') }}{% for m in messages %}{{ m.content }}</s>{% endfor %}"};
  REQUIRE(llama.train("out", dated + Command{"--chat_template_date=2021-03-04"}).status == 0);
  CHECK_THAT(llama.train("out", dated + Command{"--max_steps=2"}).out,
             has("after step 1, from") && has("the model is in"));
  CHECK(occurrences(contents(llama / "out/runs.jsonl"), R"("chat_template_date":"2021-03-04")") == 2);
  CHECK_THAT(llama.train("out", dated + Command{"--max_steps=3", "--chat_template_date=2021-03-05"}).err,
             has("the training data was"));
}

TEST_CASE("runs.jsonl records every flag that shapes a run") {
  const SmallLlama llama;
  llama.first_loss("out", {"--max_length=64", "--packing", "--config_overrides=rope_theta=500"});
  const json record = json::parse(contents(llama / "out/runs.jsonl"));
  CHECK(record["inputs"]["max_seq_length"] == 64);
  CHECK(record["inputs"]["packing"] == true);
  CHECK(record["inputs"]["config_overrides"]["rope_theta"] == "500");

  const std::vector<std::string> under_other_names = config::split(
      "bf16 fp16 dtype optim chat_template_path learning_rate lr_scheduler_type max_length "
      "no_keep_linebreaks offload "
      "do_regression resume_from_checkpoint use_cpu warmup_ratio");
  const std::vector<std::string> without_effect_on_results = config::split(
      "data_cache_dir ddp_timeout disable_tqdm logging_dir logging_first_step no_memory_check output_dir "
      "overwrite_cache "
      "preprocessing_num_workers project report_to run_name save_in_background");
  for (const config::Option& option : config::options()) {
    const std::string name = config::split(option.names).front();
    CAPTURE(name);
    CHECK(((option.commands & config::kTrain) == 0 || record["inputs"].contains(name) ||
           record["settings"].contains(name) ||
           std::ranges::count(under_other_names, name) + std::ranges::count(without_effect_on_results, name) >
               0));
  }
}

}  // namespace
}  // namespace strain::test
