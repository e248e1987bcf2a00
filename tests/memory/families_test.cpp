// Checks that the costs of the decoder's parts add up to what a run of each family takes.
#include <fmt/core.h>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

// Each has parts, or an arrangement of norms, that Llama lacks. The keys go on top of a medium Llama's.
constexpr std::array kFamilyChanges{
    R"({"model_type": "gemma2", "head_dim": 128, "sliding_window": 256})",
    R"({"model_type": "gemma3_text", "head_dim": 256, "sliding_window": 256, "sliding_window_pattern": 2})",
    R"({"model_type": "gemma4_text", "head_dim": 128, "global_head_dim": 512, "num_hidden_layers": 6,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "sliding_attention",
                        "sliding_attention", "full_attention"], "num_kv_shared_layers": 3,
        "use_double_wide_mlp": true, "hidden_size_per_layer_input": 128, "vocab_size_per_layer_input": 0})",
    R"({"model_type": "gemma4_text", "head_dim": 64, "global_head_dim": 128, "attention_k_eq_v": true,
        "hidden_size_per_layer_input": 0, "enable_moe_block": true, "num_experts": 16, "top_k_experts": 4,
        "moe_intermediate_size": 128})",
    R"({"model_type": "olmo2"})",
    R"({"model_type": "phi3", "partial_rotary_factor": 0.75})",
    R"({"model_type": "qwen3", "head_dim": 128})",
};

nlohmann::json with_changes(nlohmann::json config, const char* changes) {
  config.update(nlohmann::json::parse(changes));
  return config;
}

void check_gpu_peak(const char* changes, const Command& more) {
  CAPTURE(changes, more);
  Workspace workspace(with_changes(medium_llama(), changes));
  workspace.write_records(std::vector<Lengths>(8, {2048}));
  const Command flags = Command{"--bf16", "--per_device_train_batch_size=8", "--max_steps=2"} + more;
  const double planned = workspace.planned(flags).at("device_bytes_per_rank");
  const GpuUse use = gpu_use(workspace, workspace.train(flags));
  fmt::print("{:.28}: of the plan, {:.2f} is reserved and {:.2f} is in tensors\n", changes,
             use.reserved_bytes / planned, use.allocated_bytes / planned);
  CHECK(use.reserved_bytes == Approx(planned).epsilon(0.1));
  CHECK(use.allocated_bytes > 0.8 * planned);
}

TEST_CASE("each family's peak on a GPU is within a tenth of the plan") {
  check_gpu_peak(GENERATE(from_range(kFamilyChanges)), {});
}

TEST_CASE("each family's peak on a GPU follows the plan with recomputation and with LoRA", "[full]") {
  const char* changes = GENERATE(from_range(kFamilyChanges));
  check_gpu_peak(changes, {"--recompute_layers=99"});
  check_gpu_peak(changes, {"--use_peft", "--lora_target_modules=all-linear"});
}

TEST_CASE("T5's memory on a GPU is linear in the length of long records, and follows the plan") {
  const auto allocated_bytes = [](int tokens) {
    Workspace workspace(medium_t5());
    workspace.write_records(std::vector<Lengths>(1, {tokens, tokens / 2}));
    const Command flags{"--bf16", "--max_steps=1", "--per_device_train_batch_size=1",
                        fmt::format("--max_source_length={}", tokens),
                        fmt::format("--max_target_length={}", tokens / 2)};
    const double planned = workspace.planned(flags).at("device_bytes_per_rank");
    const GpuUse use = gpu_use(workspace, workspace.train(flags));
    fmt::print("{} tokens: {:.0f} MiB are planned, {:.0f} reserved and {:.0f} in tensors\n", tokens,
               planned / 0x1p20, use.reserved_bytes / 0x1p20, use.allocated_bytes / 0x1p20);
    CHECK(use.reserved_bytes == Approx(planned).epsilon(0.1));
    CHECK(use.allocated_bytes > kMinTensorShare * planned);
    return use.allocated_bytes;
  };
  CHECK(allocated_bytes(16384) < 2 * allocated_bytes(8192));
}

}  // namespace
}  // namespace strain::test
