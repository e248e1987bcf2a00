#include <fmt/core.h>

#include <filesystem>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

const Command kQlora{"--use_peft", "--lora_r=4", "--lora_dropout=0", "--lora_target_modules=all-linear",
                     "--load_in_4bit"};

// No matrix of this Llama has a multiple of 8 columns, and the largest takes two groups.
const json kOddLlama{{"hidden_size", 68}, {"intermediate_size", 301}, {"head_dim", 10}};

// A tiny model, with what models.py makes of it.
struct Reference : TinyModel {
  Reference(const std::string& family, const json& changes, const char* type, bool nested, bool trains)
      : TinyModel(family, changes),
        four_bit{"--load_in_4bit", fmt::format("--bnb_4bit_quant_type={}", type),
                 fmt::format("--use_bnb_nested_quant={}", nested)} {
    write("quantization.json",
          json{{"bnb_4bit_quant_type", type}, {"bnb_4bit_use_double_quant", nested}}.dump());
    if (!trains) return;
    const Command files{"--config_name", path(),    "--tokenizer_name",  path(),
                        "--train_file",  records(), "--validation_file", records()};
    write("examples.jsonl", run_ok(on_cpu(), Command{"preview", "--json"} + files + task()).out);
  }

  std::string records() const { return *this / "records.jsonl"; }

  double loss(const std::string& model, const Command& flags = {}, const Place& place = on_cpu()) const {
    const Command evaluate{"evaluate",          "--json",  "--model_name_or_path", *this / model,
                           "--validation_file", records(), "--max_eval_samples=8"};
    return json::parse(run_ok(place, evaluate + task() + flags).out).at("loss");
  }

  // Takes the steps that models.py takes.
  Figures tune(int ranks, const std::string& output, const Command& flags) const {
    run_ok(
        on_cpu(ranks),
        Command{"train", "--model_name_or_path", *this / "adapter", "--use_peft", "--train_file", records(),
                "--output_dir", *this / output, fmt::format("--per_device_train_batch_size={}", 3 / ranks),
                "--validation_split_percentage=0", "--no_shuffle", "--max_steps=20", "--learning_rate=3e-3",
                "--lr_scheduler_type=constant", "--adam_epsilon=1e-5", "--logging_steps=1"} +
            task() + flags);
    write(output + "/eval.jsonl", "");  // figures() reads it
    return figures(output);
  }

  Command four_bit;
};

void check_close(const Figures& found, const Figures& expected, Apart allowed) {
  const Apart difference = apart(found, expected);
  CHECK(difference.loss <= allowed.loss);
  CHECK(difference.norm <= allowed.norm);
}

// apart() needs a held-out loss.
Figures steps_only(Figures figures) {
  figures.held_out = {1};
  return figures;
}

// A folder that transformers has quantized shows which modules it chooses, and the values that it gives them.
void check_same_weights(const Reference& model) {
  CAPTURE(contents(model / "config.json"));
  const double expected = model.loss("quantized");
  CHECK(model.loss("base", model.four_bit) == Approx(expected).epsilon(1e-6));
  CHECK(model.loss("base") != Approx(expected).epsilon(2e-5));
  const Outcome exported = model.run_ok({}, {"export", model / "quantized", model / "wide"});
  CHECK_THAT(exported.err, has("dequantized"));
  CHECK(model.loss("wide") == Approx(expected).epsilon(1e-6));
}

void check_follows_peft(const Reference& model) {
  CAPTURE(contents(model / "config.json"));
  const Figures expected = steps_only(model.figures("peft"));
  REQUIRE(expected.losses.size() == 20);
  // These allow about five times the differences that fp32's rounding gives.
  const Apart allowed{1e-6, 1e-6};
  check_close(steps_only(model.tune(1, "one", model.four_bit)), expected, allowed);
  CHECK(apart(steps_only(model.tune(1, "unquantized", {})), expected).loss > 100 * allowed.loss);

  json adapter = json::parse(contents(model / "adapter/adapter_config.json"));
  adapter["base_model_name_or_path"] = model / "quantized";
  model.write("adapter/adapter_config.json", adapter.dump());
  check_close(steps_only(model.tune(3, "three", {"--zero_stage=3"})), expected, allowed);

  // An adapter is evaluated on the weights that it was trained on. The first merge is into dequantized
  // weights, and the second into the original ones.
  model.run_ok({}, {"export", model / "three", model / "merged three"});
  CHECK(model.loss("merged three") == Approx(model.loss("one")).epsilon(1e-5));
  model.run_ok({}, {"export", model / "one", model / "merged one"});
  CHECK(model.loss("merged one") == Approx(model.loss("one", {"--load_in_4bit=false"})).epsilon(1e-5));
}

TEST_CASE("4-bit models have the weights that transformers gives them, and train as they do with PEFT") {
  const Reference llama("llama", kOddLlama, "nf4", /*nested=*/true, /*trains=*/true);
  const Reference gpt2("gpt2", {{"resid_pdrop", 0}, {"embd_pdrop", 0}}, "fp4", /*nested=*/false,
                       /*trains=*/true);
  const Reference bert("bert", json::object(), "nf4", /*nested=*/false, /*trains=*/false);
  const Reference t5("t5", json::object(), "nf4", /*nested=*/true, /*trains=*/false);
  run_ok({python(), source_dir() / "tests/quantization/models.py", llama.path(), gpt2.path(), bert.path(),
          t5.path()},
         {.environment = {{"TORCHDYNAMO_DISABLE", "1"}}});
  for (const Reference* model : {&llama, &gpt2, &bert, &t5}) check_same_weights(*model);
  for (const Reference* model : {&llama, &gpt2}) check_follows_peft(*model);

  CHECK(llama.loss("quantized", {}, on_gpu()) == Approx(llama.loss("quantized")).epsilon(1e-6));
  const auto generated = [&](const std::string& model, const Command& flags, const Place& place) {
    const Command generate{"generate", "--model_name_or_path", llama / model, "--prompt=ba de",
                           "--max_new_tokens=12"};
    return llama.run_ok(place, generate + flags).out;
  };
  CHECK(generated("one", {}, on_gpu()) == generated("merged three", {}, on_cpu()));

  const Command train{"train",         "--model_name_or_path", llama / "quantized", "--train_file",
                      llama.records(), "--output_dir",         llama / "refused"};
  CHECK_THAT(llama.run(on_cpu(), train + llama.task()).err, has("only an adapter can train on it"));
  CHECK_FALSE(std::filesystem::exists(llama / "refused/runs.jsonl"));
}

TEST_CASE("QLoRA trains on GPUs as on the CPU") {
  const auto [family, changes, ranks, stage, offload, flags] =
      GENERATE(table<std::string, json, int, int, std::string, Command>({
          {"llama", kOddLlama, 3, 3, "cpu", {"--use_bnb_nested_quant", "--recompute_layers=99"}},
          {"qwen3", json::object(), 1, 0, "none", {"--bf16", "--use_bnb_nested_quant"}},
          {"btlm", json::object(), 3, 2, "none", {"--fp16", "--bnb_4bit_quant_type=fp4"}},
          {"t5", json::object(), 1, 3, "nvme", {}},
      }));
  CAPTURE(family);
  const TinyModel model(family, changes);
  // These are the limits of tests/gpu/values_test.cpp.
  const Apart allowed = family == "qwen3"  ? Apart{1.5e-3, 1e-2}
                        : family == "btlm" ? Apart{5e-4, 2e-3}
                                           : Apart{2e-7, 1.5e-6};
  check_close(model.train(on_gpu(ranks), "gpu", kQlora + flags + model.zero(stage, offload, offload)),
              model.train(on_cpu(), "cpu", kQlora + flags + model.zero(0)), allowed);
}

TEST_CASE("A QLoRA run resumes on other ranks, but not with another quantization") {
  const TinyModel model("llama", kOddLlama);
  const Command flags =
      kQlora + Command{"--lr_scheduler_type=constant", "--save_strategy=steps", "--save_steps=2"};
  const Figures expected = model.train(on_cpu(), "whole", flags);
  model.train(on_cpu(), "parts", flags + Command{"--max_steps=2"});
  for (const char* change : {"--load_in_4bit=false", "--use_bnb_nested_quant", "--bnb_4bit_quant_type=fp4"}) {
    const Outcome refused = model.run(on_cpu(), model.training(1, "parts") + flags + Command{change});
    CHECK(refused.status != 0);
    CHECK_THAT(refused.err, has("the quantization") && has("nf4"));
  }
  check_close(model.train(on_cpu(3), "parts", flags + Command{"--zero_stage=3"}), expected, {2e-7, 1.5e-6});
  CHECK_THAT(contents(model / "parts/runs.jsonl"), has(R"("load_in_4bit":true)"));
}

TEST_CASE("Quantization that strain lacks is refused by name") {
  for (const auto& [settings, flag, message] : std::vector<std::array<std::string, 3>>{
           {R"({"quant_method": "awq", "bits": 4})", "--use_peft", R"(quantized with the method "awq")"},
           {R"({"quant_method": "bitsandbytes", "load_in_8bit": true})", "--use_peft",
            "the 8 bits of bitsandbytes"},
           {R"({"quant_method": "bitsandbytes", "load_in_4bit": true})", "--bf16", "Add --use_peft"},
           {"{}", "--use_peft", "quantized with the method null"},
           {"null", "--load_in_4bit", "Add --use_peft"},
           {"null", "--load_in_8bit", "--load_in_4bit"},
           {"null", "--bnb_4bit_quant_type=int4", "nf4 or fp4"}}) {
    const TinyModel model("llama", {{"quantization_config", json::parse(settings)}});
    const Outcome refused = model.run(on_cpu(), model.training(1, "out") + Command{flag});
    CHECK(refused.status != 0);
    CHECK_THAT(refused.err, has(message));
  }
}

}  // namespace
}  // namespace strain::test
