// Tests what strain does with PEFT folders, and what it says about bad ones.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// A tiny model with stored weights, in the folder "base".
class TinyBase : public TinyModel {
 public:
  explicit TinyBase(const std::string& family) : TinyModel(family) { make_base("base", 1); }

  void make_base(const std::string& name, int seed) const {
    train(on_cpu(), name, {"--max_steps=1", "--overwrite_output_dir", "--seed", std::to_string(seed)});
  }

  Outcome tune(const std::string& start, const std::string& output, const Command& flags = {},
               int ranks = 1) const {
    Command arguments = training(ranks, output);
    std::erase_if(arguments, [](const std::string& word) {
      return word.starts_with("--config_name") || word.starts_with("--tokenizer_name");
    });
    return run(on_cpu(ranks),
               arguments + Command{"--model_name_or_path", *this / start, "--use_peft"} + flags);
  }

  void tune_ok(const std::string& start, const std::string& output, const Command& flags = {},
               int ranks = 1) const {
    const Outcome outcome = tune(start, output, flags, ranks);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
  }

  Outcome evaluate(const std::string& model) const {
    return run(on_cpu(), Command{"evaluate", "--model_name_or_path", *this / model, "--validation_file",
                                 *this / "records.jsonl", "--max_eval_samples=5", "--json"} +
                             task());
  }

  double loss(const std::string& model) const {
    const Outcome outcome = evaluate(model);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return json::parse(outcome.out)["loss"];
  }

  void edit(const std::string& file, const json& changes) const {
    json settings = json::parse(contents(*this / file));
    settings.update(changes);
    write(file, settings.dump());
  }
};

void check_refused(const Outcome& outcome, const std::string& message) {
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, has(message));
}

}  // namespace

TEST_CASE(
    "An adapter's checkpoint holds only what trains, resumes on other ranks, and notices a new base model") {
  const TinyBase model("llama");
  const Command flags{"--lora_target_modules", "k_proj",        "down_proj", "--lora_dropout=0.3",
                      "--save_strategy=steps", "--save_steps=2"};
  model.tune_ok("base", "whole", flags);
  const fs::path checkpoint = model / "whole/checkpoint-2";
  const uintmax_t value_bytes = uintmax_t{4} * 2 * 16 * (64 + 32 + 96 + 64);
  for (const char* file : {"adapter_model.safetensors", "optimizer/exp_avg-adapter_model.safetensors"}) {
    CHECK(fs::file_size(checkpoint / file) > value_bytes);
    CHECK(fs::file_size(checkpoint / file) < value_bytes + 2000);
  }
  for (const fs::path& folder : {checkpoint, checkpoint.parent_path()}) {
    CHECK(json::parse(contents(folder / "adapter_config.json"))["base_model_name_or_path"] == model / "base");
    for (const char* file : {"config.json", "model.safetensors", "model.safetensors.index.json"})
      CHECK_FALSE(fs::exists(folder / file));
  }
  CHECK_THAT(contents(model / "whole/runs.jsonl"), has(R"("lora_r":16)"));

  const Command resume = flags + Command{"--resume_from_checkpoint", checkpoint};
  model.tune_ok("base", "resumed", resume + model.zero(3, "cpu", "nvme"), 3);
  Figures expected = model.figures("whole");
  for (auto* values : {&expected.losses, &expected.norms})
    values->erase(values->begin(), values->begin() + 2);
  Figures found = model.figures("resumed");
  found.held_out = {found.held_out.back()};
  expected.held_out = {expected.held_out.back()};
  CHECK(apart(found, expected).loss < 1e-6);
  CHECK(apart(found, expected).norm < 1e-5);

  check_refused(model.tune("base", "other", resume + Command{"--lora_alpha=8"}),
                "lora_alpha was 32.0, and is now 8.0");
  model.make_base("base", 2);
  check_refused(model.tune("base", "other", resume), "the base model was digest");
  check_refused(model.evaluate("whole"), "trained on another base model");
  check_refused(model.run({}, {"export", model / "whole", model / "merged"}),
                "trained on another base model");
  CHECK_FALSE(fs::exists(model / "merged"));
}

TEST_CASE("Every command takes an adapter's folder, and new tokens train and merge") {
  const TinyBase model("qwen2");
  Command tokens{"--add_tokens"};
  for (char letter = 'a'; letter < 'm'; ++letter) tokens.push_back(std::string("<new>") + letter);
  const Outcome tuning = model.tune("base", "adapter", tokens + Command{"--learning_rate=0.02"});
  CHECK_THAT(tuning.err, has("lacks some rows of lm_head, model.embed_tokens"));
  REQUIRE(tuning.status == 0);
  model.run_ok({}, {"export", model / "adapter", model / "merged"});
  const json config = json::parse(contents(model / "merged/config.json"));
  CHECK(config["vocab_size"] == 99);
  CHECK(config["tie_word_embeddings"] == false);

  const double trained = model.figures("adapter").held_out.back();
  CHECK(model.loss("adapter") == Approx(trained).epsilon(1e-6));
  CHECK(model.loss("merged") == Approx(trained).epsilon(1e-5));
  const auto answer = [&](const char* name) {
    return model
        .run_ok(on_cpu(),
                {"generate", "--model_name_or_path", model / name, "--prompt=ba be", "--max_new_tokens=8"})
        .out;
  };
  CHECK(answer("adapter") == answer("merged"));
  const json plan = json::parse(
      model.run_ok({}, {"plan", "--model_name_or_path", model / "adapter", "--use_peft", "--json"}).out);
  CHECK(plan["parameters"] == 2 * 99 * 64 + 2 * 16 * (64 + 64 + 64 + 32));
  CHECK(plan["frozen_parameters"] == 2 * (64 * (64 + 32 + 32 + 64) + 128 + 3 * 64 * 96 + 2 * 64) + 64);
  CHECK_THAT(model.run_ok({}, {"download", "--model_name_or_path", model / "adapter"}).out,
             has(model / "base"));
}

TEST_CASE("A target, a setting or a base model that does not fit gets one message before any training") {
  const TinyBase model("llama");
  for (const auto& [flags, message] : std::vector<std::pair<Command, std::string>>{
           {{"--lora_target_modules", "q_proj", "query"},
            "no linear layer \"query\". Choose from down_proj, gate_proj"},
           {{"--lora_target_modules", "lm_head"}, "give it to --lora_modules_to_save"},
           {{"--lora_target_modules", "(q"}, "is not a regular expression"},
           {{"--lora_modules_to_save", "head"}, "no module \"head\""},
           {{"--lora_modules_to_save", "k_proj"}, "as one matrix"},
           {{"--lora_task_type", "SEQ_CLS"}, "does not fit this model"}}) {
    check_refused(model.tune("base", "refused", flags), message);
    CHECK_FALSE(fs::exists(model / "refused/metrics.jsonl"));
  }

  model.tune_ok("base", "adapter", {"--max_steps=1"});
  check_refused(model.tune("adapter", "refused", {"--lora_r=8"}), "whose --lora_r is 16");
  check_refused(model.tune("adapter", "base", {"--overwrite_output_dir"}), "it is an input of this run");
  const std::string original = contents(model / "adapter/adapter_config.json");
  for (const auto& [changes, message] : std::vector<std::pair<json, std::string>>{
           {{{"use_dora", true}}, "\"use_dora\" is true"},
           {{{"rank_pattern", {{"q_proj", 4}}}}, "\"rank_pattern\" is"},
           {{{"init_lora_weights", "pissa"}}, "\"init_lora_weights\" is \"pissa\""},
           {{{"peft_type", "IA3"}}, "\"peft_type\" is \"IA3\""},
           {{{"r", 8}}, "\"r\" in adapter_config.json is 8"},
           {{{"base_model_name_or_path", model / "gone"}}, "gone is not a folder here"}}) {
    model.edit("adapter/adapter_config.json", changes);
    check_refused(model.evaluate("adapter"), message);
    model.write("adapter/adapter_config.json", original);
  }

  // A folder that PEFT wrote does not identify its base model, so only the shapes can tell.
  const TinyBase other("mistral");
  for (const char* file : {"base_model.json", "trained_config.json"})
    fs::remove(model.path() / "adapter" / file);
  model.edit("adapter/adapter_config.json", {{"base_model_name_or_path", other / "base"}});
  check_refused(model.evaluate("adapter"), "the adapter is for another model");
  check_refused(model.run({}, {"export", model / "adapter", model / "merged"}),
                "the adapter is for another model");
}

}  // namespace strain::test
