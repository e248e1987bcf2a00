// Compares LoRA on the stand-in GPU with LoRA on one CPU rank.
#include <array>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

struct LoraCase {
  const char* family;
  const char* config;  // changes to config.json
  Command adapter;
  int ranks, stage;
  const char *optimizer, *parameters;
  Command engine;
  Apart allowed;
};

// These are the bounds of values_test.cpp, for the same reasons.
constexpr Apart kInFp32{2e-7, 1.5e-6}, kInBf16{1.5e-3, 1e-2}, kInFp16{5e-4, 2e-3};

// The rank is never a multiple of 8, so the adapters are always padded. Dropout is on unless a case turns it
// off.
//
// Adam magnifies the rounding error of a gradient that is below its epsilon. These adapters have so few
// weights that one such gradient shows in the next steps' norms, so the epsilon is larger than in full
// training.
void check_on_gpu(const LoraCase& each) {
  INFO(each.family);
  const TinyModel model(each.family, nlohmann::json::parse(each.config));
  const Command lora =
      Command{"--use_peft", "--lora_r=5", "--lora_dropout=0.2", "--adam_epsilon=1e-4"} + each.adapter;
  const Figures expected = model.train(on_cpu(), "cpu", lora);
  const Apart found =
      apart(model.train(on_gpu(each.ranks), "gpu",
                        lora + model.zero(each.stage, each.optimizer, each.parameters) + each.engine),
            expected);
  CHECK(found.loss < each.allowed.loss);
  CHECK(found.norm < each.allowed.norm);
}

const Command kAllLinear{"--lora_target_modules=all-linear"};

}  // namespace

TEST_CASE("LoRA on a GPU gives the CPU's losses, with padding, sharding, offload and recomputation") {
  check_on_gpu({"llama",
                R"({"hidden_size": 60, "intermediate_size": 90, "head_dim": 6})",
                {"--lora_target_modules", "q_proj", "v_proj", "up_proj", "down_proj"},
                3,
                3,
                "cpu",
                "nvme",
                {"--recompute_layers=99"},
                kInFp32});
  check_on_gpu({"btlm", "{}", kAllLinear, 1, 3, "none", "cpu", {"--bf16"}, kInBf16});
  check_on_gpu({"t5",
                "{}",
                kAllLinear,
                1,
                1,
                "none",
                "none",
                {"--per_device_train_batch_size=3", "--gradient_accumulation_steps=2"},
                kInFp32});
  check_on_gpu(
      {"bert", "{}", {"--lora_modules_to_save=LayerNorm"}, 1, 2, "nvme", "none", {"--fp16"}, kInFp16});
}

TEST_CASE("LoRA on a GPU gives the CPU's losses for every family at every stage", "[full]") {
  const auto precisions = std::array{std::pair{"--bf16=false", kInFp32}, std::pair{"--bf16", kInBf16},
                                     std::pair{"--fp16", kInFp16}};
  size_t turn = 0;
  for (const std::string& family : families()) {
    // An encoder's head has a linear layer too, but its masks depend on how the batch is divided.
    Command targets = is_encoder(family)
                          ? Command{"--lora_target_modules=.*layer.*(query|value|dense|Wqkv|Wi|Wo)"}
                          : kAllLinear;
    // An adapter on experts cannot have dropout.
    if (family == "mixtral" || family == "gpt_oss" || family.find("moe") != std::string::npos)
      targets.emplace_back("--lora_dropout=0");
    for (const int stage : {1, 2, 3}) {
      ++turn;
      const auto [flag, allowed] = precisions.at((turn + turn / 3) % 3);
      const char* offload = std::array{"none", "cpu", "nvme"}.at(turn / 2 % 3);
      check_on_gpu({family.c_str(),
                    "{}",
                    targets,
                    turn % 2 == 0 ? 3 : 1,
                    stage,
                    offload,
                    stage == 3 ? offload : "none",
                    {flag},
                    allowed});
    }
  }
}

TEST_CASE(
    "The backward pass launches nothing for frozen layers below the first adapter, and LoRA's GEMMs are "
    "aligned") {
  const auto totals = [](int layers, const char* targets) {
    const TinyModel model("llama", {{"num_hidden_layers", layers}, {"intermediate_size", 90}});
    const std::string file = model / "totals.json";
    const Place dry{
        1,
        {"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/dry_cuda.so").string(), "DRY_CUDA_TOTALS=" + file}};
    model.run_ok(dry, model.training(1, "out") +
                          Command{"--use_peft", "--bf16", "--lora_r=5", "--max_steps=1", "--do_eval=false",
                                  "--eval_strategy=no", "--lora_target_modules", targets});
    return nlohmann::json::parse(contents(file));
  };
  const nlohmann::json last_of_two = totals(2, R"(.*\.1\.mlp\..*)"),
                       last_of_three = totals(3, R"(.*\.2\.mlp\..*)"),
                       first_of_three = totals(3, R"(.*\.0\.mlp\..*)");
  CHECK(last_of_two["misaligned_products"] == 0);
  // A frozen layer has four GEMMs in each direction that it runs in. A run of one step has two passes, since
  // it ends by checking its weights.
  const auto gemms = [](const nlohmann::json& run) { return run.at("matrix_products").get<int>(); };
  CHECK(gemms(last_of_three) - gemms(last_of_two) == 2 * 4);
  CHECK(gemms(first_of_three) - gemms(last_of_three) == 2 * 2 * 4);
}

}  // namespace strain::test
