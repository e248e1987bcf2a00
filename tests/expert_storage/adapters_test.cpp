// LoRA and QLoRA on experts. adapters/peft_test.cpp compares the CPU's results with PEFT's.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

const nlohmann::json kOddExperts{{"hidden_size", 60},
                                 {"intermediate_size", 21},
                                 {"head_dim", 8},
                                 {"num_local_experts", 3},
                                 {"num_experts_per_tok", 2}};
const Command kOnExperts{"--lora_target_parameters", "gate_up_proj", "down_proj"};

void check_experts_on_gpu(const TinyModel& model, const Command& adapter, int ranks, const Command& engine,
                          Apart allowed) {
  CAPTURE(contents(model / "config.json"), adapter);
  const Command lora = Command{"--use_peft", "--lora_r=5", "--router_aux_loss_coef=0"} + adapter;
  const Figures expected = model.train(on_cpu(), "cpu", lora);
  Place h100 = on_gpu(ranks);
  h100.words.emplace_back("FAKE_GPU_MODEL=H100");
  const Apart found = apart(model.train(h100, "gpu", lora + engine), expected);
  CHECK(found.loss < allowed.loss);
  CHECK(found.norm < allowed.norm);
}

}  // namespace

TEST_CASE("Adapters on experts give the CPU's losses on a GPU, with padding and in 4 bits") {
  const Apart in_fp32{2e-7, 1.5e-6};
  check_experts_on_gpu(TinyModel("mixtral", kOddExperts),
                       {"--lora_target_modules=all-linear", "--load_in_4bit"}, 3,
                       {"--zero_stage=3", "--recompute_layers=99"}, in_fp32);
  check_experts_on_gpu(TinyModel("gpt_oss", kOddExperts), kOnExperts + Command{"--load_in_4bit"}, 1, {},
                       in_fp32);
  // In bf16, one launch dequantizes all the experts for the grouped GEMM, with or without padding. Every
  // token takes every expert, so that rounding cannot change a choice.
  check_experts_on_gpu(
      TinyModel("qwen3_moe",
                {{"moe_intermediate_size", 264}, {"num_local_experts", 3}, {"num_experts_per_tok", 3}}),
      kOnExperts + Command{"--load_in_4bit", "--use_bnb_nested_quant"}, 1, {"--bf16"}, {1.5e-3, 1e-2});
  nlohmann::json padded = kOddExperts;
  padded["num_experts_per_tok"] = 3;
  check_experts_on_gpu(TinyModel("mixtral", padded), kOnExperts + Command{"--load_in_4bit"}, 1, {"--bf16"},
                       {1.5e-3, 1e-2});
}

TEST_CASE("A pattern selects only the experts that it names, and the adapter's settings say which") {
  const TinyModel model("mixtral", kOddExperts);
  const Outcome outcome = model.run_ok(
      on_cpu(), model.training(1, "out") + Command{"--use_peft", "--max_steps=1",
                                                   R"(--lora_target_modules=.*\.1\..*(q_proj|w1|w3))"});
  CHECK_THAT(outcome.err, has("--lora_dropout is 0"));
  const auto config = nlohmann::json::parse(contents(model / "out/adapter_config.json"));
  CHECK(config.at("target_modules") == nlohmann::json{"model.layers.1.self_attn.q_proj"});
  CHECK(config.at("target_parameters") == nlohmann::json{"model.layers.1.mlp.experts.gate_up_proj"});
  CHECK(config.at("lora_dropout") == 0);
}

TEST_CASE("Targets among the experts that PEFT would refuse or ignore are refused") {
  const auto refusal_on = [](const TinyModel& model, const Command& flags) {
    const Outcome outcome = model.run(on_cpu(), model.training(1, "out") + Command{"--use_peft"} + flags);
    CHECK(outcome.status != 0);
    return outcome.err;
  };
  const TinyModel mixtral("mixtral", kOddExperts), gpt_oss("gpt_oss", kOddExperts), llama("llama");
  CHECK_THAT(refusal_on(mixtral, {"--lora_target_modules=w1"}), has("Add w3"));
  CHECK_THAT(refusal_on(mixtral, {"--lora_target_modules=w2", "--lora_dropout=0.1"}),
             has("--lora_dropout is 0.1"));
  CHECK_THAT(refusal_on(gpt_oss, {"--lora_target_modules=down_proj"}), has("go to --lora_target_parameters"));
  CHECK_THAT(refusal_on(gpt_oss, {"--lora_target_parameters=down_proj_bias"}),
             has("Choose from experts.down_proj, experts.gate_up_proj, router.weight"));
  CHECK_THAT(refusal_on(llama, kOnExperts), has("the model has no experts"));
}

}  // namespace strain::test
