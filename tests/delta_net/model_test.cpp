// Tests Qwen3.5's configuration and its state in generation. families_test.cpp compares it with transformers.
#include <nlohmann/json.hpp>

#include "trainer/models/continuation.h"
#include "trainer/models/families.h"
#include "trainer/pretrained/weights.h"
#include "trainer/zero/inference.h"

// LibTorch replaces the macro CHECK if it is included after Catch2.
#undef CHECK
#include "runtime/job.h"
#include "tests/support/catch.h"
#include "tests/unit/compute/tensors.h"

namespace strain::test {
namespace {

using nlohmann::json;
using Text = std::vector<int32_t>;

Model tiny_qwen3_5(const json& changes = json::object()) {
  json config = json::parse(R"({"model_type": "qwen3_5_text", "vocab_size": 50, "hidden_size": 24,
      "intermediate_size": 30, "num_hidden_layers": 3, "full_attention_interval": 2, "num_attention_heads": 2,
      "num_key_value_heads": 1, "head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 16,
      "linear_key_head_dim": 6, "linear_value_head_dim": 5, "initializer_range": 0.4})");
  config.update(changes);
  Fields fields("config.json");
  for (const auto& [key, value] : config.items()) fields.set(key, value.dump());
  return make_model(fields, {});
}

}  // namespace

TEST_CASE("Hypotheses keep their own states while prompts join, leave and branch") {
  // With the usual epsilon, the norm of a head whose output is nearly zero magnifies rounding errors.
  const Model model = tiny_qwen3_5({{"rms_norm_eps", 0.01}});
  const auto job = single_rank_job();
  const auto device = open_host_device();
  const auto communicator = connect(*job, *device);
  const Plan plan = plan_inference(model.units, DType::kFp32, Padding::kNone);
  Parameters parameters(model.units, plan, *device, 0, random_weights(1));
  Inference inference(model, parameters, *device, *communicator);

  Continuation running(model, at::kCPU, /*most_hypotheses=*/4, /*most_tokens=*/20);
  std::vector<Text> texts;
  const auto check_last = [&](const Batch& batch, size_t count) {
    const at::Tensor found = inference.run(&batch).clone();
    Continuation fresh(model, at::kCPU, 4, 20);
    CHECK(relative_error(found, inference.run(&fresh.add_prompts(std::span(texts).last(count)))) < 1e-5);
  };
  const auto add = [&](const std::vector<Text>& prompts) {
    texts.insert(texts.end(), prompts.begin(), prompts.end());
    check_last(running.add_prompts(prompts), prompts.size());
  };
  const auto step = [&](const std::vector<int64_t>& parents, const std::vector<int64_t>& tokens) {
    const std::vector<Text> before = std::exchange(texts, std::vector<Text>(parents.size()));
    for (size_t i = 0; i < parents.size(); ++i)
      (texts[i] = before[parents[i]]).push_back(static_cast<int32_t>(tokens[i]));
    running.select(parents);
    check_last(running.extend(tokens), texts.size());
  };
  add({{1, 2, 3, 4, 5, 6}, {7}});
  step({0, 1}, {8, 9});
  add({{10, 11}});
  step({2, 1}, {12, 13});  // the first leaves, and the newest takes its place
  add({{14}, {15, 16, 17}});
  step({0, 1, 2, 3}, {18, 19, 20, 21});
  step({3, 3, 0}, {22, 23, 24});
  step({1, 0, 2, 2}, {25, 26, 27, 28});
}

// transformers' Trainer exempts the names that contain "bias" or a norm.
TEST_CASE("Weight decay spares only the delta net's norm and dt_bias") {
  std::set<std::string> spared;
  for (const Model model = tiny_qwen3_5(); const ParamSpec& param : model.units[1].params) {
    if (!param.decay) spared.insert(param.tensors[0].name.substr(std::size("model.layers.0")));
  }
  CHECK(spared == std::set<std::string>{"input_layernorm.weight", "linear_attn.dt_bias",
                                        "linear_attn.norm.weight", "post_attention_layernorm.weight"});
}

TEST_CASE("Qwen3.5 refuses by name what it cannot do") {
  for (const char* changes :
       {R"({"linear_num_key_heads": 3})", R"({"linear_conv_kernel_dim": 0})",
        R"({"attn_output_gate": false})", R"({"mlp_only_layers": [1]})",
        R"({"layer_types": ["linear_attention", "sliding_attention", "full_attention"]})"}) {
    const json change = json::parse(changes);
    CHECK_THROWS_WITH(tiny_qwen3_5(change), has(change.begin().key()));
  }
}

}  // namespace strain::test
