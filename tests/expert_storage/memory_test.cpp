#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

const Command kQloraOnExperts{"--use_peft",
                              "--lora_target_modules=all-linear",
                              "--load_in_4bit",
                              "--bf16",
                              "--recompute_layers=99",
                              "--per_device_train_batch_size=1"};

nlohmann::json qwen3_30b() {
  return {{"model_type", "qwen3_moe"},
          {"vocab_size", 151936},
          {"hidden_size", 2048},
          {"moe_intermediate_size", 768},
          {"num_hidden_layers", 48},
          {"num_attention_heads", 32},
          {"num_key_value_heads", 4},
          {"head_dim", 128},
          {"num_experts", 128},
          {"num_experts_per_tok", 8},
          {"max_position_embeddings", 40960}};
}

}  // namespace

TEST_CASE("In 4 bits, Qwen3-30B-A3B fits a GPU of 40 GB with adapters on its experts") {
  Workspace workspace(qwen3_30b());
  workspace.write_records({{2048}});
  const Command flags = kQloraOnExperts + Command{"--gpu_memory=39G", "--offload=none"};
  CHECK(workspace.planned(flags).at("fits") == true);
  CHECK(workspace.planned(flags + Command{"--load_in_4bit=false"}).at("fits") == false);
}

// A tiny model shows what cuBLAS's workspaces take. The plan allows for an H100, whose grouped GEMM needs
// more experts dequantized at once than other GPUs do.
TEST_CASE("The peak of QLoRA on experts is as planned") {
  const auto planned_and_measured = [](int width, int tokens) {
    nlohmann::json config = qwen3_30b();
    config.update({{"vocab_size", 96},
                   {"hidden_size", width},
                   {"moe_intermediate_size", width * 3 / 8},
                   {"num_hidden_layers", 2},
                   {"num_attention_heads", 4},
                   {"head_dim", 16},
                   {"num_experts", width / 16},
                   {"num_experts_per_tok", 4}});
    Workspace workspace(config);
    workspace.write_records({{tokens}, {tokens}});
    const Command run = kQloraOnExperts + Command{"--max_steps=2", "--save_strategy=no"};
    return std::pair<double, double>(
        workspace.planned(run).at("device_bytes_per_rank"),
        gpu_use(workspace, workspace.train(run), {"FAKE_GPU_MODEL=H100"}).allocated_bytes);
  };
  const auto [tiny_plan, tiny_peak] = planned_and_measured(64, 8);
  const auto [plan, peak] = planned_and_measured(512, 256);
  CHECK(peak - (tiny_peak - tiny_plan) == Approx(plan).epsilon(0.1));
}

}  // namespace strain::test
