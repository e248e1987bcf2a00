// Compares `strain plan` with the memory that a mixture of experts really takes.
#include <fmt/core.h>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Qwen3-30B-A3B.
constexpr const char* kLargeMixture =
    R"({"model_type": "qwen3_moe", "vocab_size": 151936, "hidden_size": 2048,
    "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": true,
    "num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128,
    "max_position_embeddings": 40960, "tie_word_embeddings": false})";

// Its activations take more memory than its weights do.
constexpr const char* kMediumMixture = R"({"model_type": "qwen3_moe", "vocab_size": 4096, "hidden_size": 512,
    "moe_intermediate_size": 192, "num_experts": 32, "num_experts_per_tok": 8, "num_hidden_layers": 2,
    "num_attention_heads": 8, "num_key_value_heads": 1, "head_dim": 64, "tie_word_embeddings": false})";

void check_mixture_on_h100(const Workspace& workspace, const Command& flags, int ranks) {
  const double planned =
      workspace.planned(flags + Command{fmt::format("--world_size={}", ranks)}).at("device_bytes_per_rank");
  Command variables{"FAKE_GPU_MODEL=H100"};
  if (ranks > 1)
    variables =
        variables + Command{"PMIX_NAMESPACE=dry", "PMIX_RANK=5", fmt::format("DRY_PMIX_SIZE={}", ranks)};
  const GpuUse use = gpu_use(workspace, workspace.train(flags), variables);
  fmt::print("planned {:.0f} MiB, reserved {:.0f}, allocated {:.0f}\n", planned / (1 << 20),
             use.reserved_bytes / (1 << 20), use.allocated_bytes / (1 << 20));
  CHECK(use.reserved_bytes == Approx(planned).epsilon(0.1));
  CHECK(use.allocated_bytes > 0.85 * planned);  // the plan also counts the gaps between tensors
}

TEST_CASE("a mixture of experts takes within a tenth of the plan on a GPU") {
  Workspace workspace(json::parse(kMediumMixture));
  workspace.write_records(ragged_lengths(32, {4000}, {4096}));
  check_mixture_on_h100(workspace,
                        {"--bf16", "--per_device_train_batch_size=16", "--max_steps=2",
                         GENERATE("--recompute_layers=0", "--recompute_layers=99")},
                        1);
}

TEST_CASE("a mixture of experts takes within a tenth of the plan on the CPU", "[full]") {
  const Command flags{"--use_cpu", "--bf16", "--per_device_train_batch_size=8", "--max_steps=2"};
  // What a tiny model takes beyond its own plan is the process's fixed overhead.
  const auto planned_and_measured = [&](const json& shape, int tokens) {
    Workspace workspace(shape);
    workspace.write_records(std::vector<Lengths>(16, {tokens}));
    const json plan = workspace.planned(flags);
    const double bytes =
        plan.at("device_bytes_per_rank").get<double>() + plan.at("host_bytes_per_rank").get<double>();
    return std::pair(bytes / (1 << 20), resident_mebibytes(workspace, workspace.train(flags)));
  };
  json tiny = json::parse(kMediumMixture);
  tiny.update({{"hidden_size", 16}, {"moe_intermediate_size", 8}});
  const auto [tiny_plan, tiny_peak] = planned_and_measured(tiny, 8);
  const auto [planned, peak] = planned_and_measured(json::parse(kMediumMixture), 1024);
  fmt::print("planned {:.0f} MiB, measured {:.0f}\n", planned, peak - (tiny_peak - tiny_plan));
  CHECK(peak - (tiny_peak - tiny_plan) == Approx(planned).epsilon(0.1));
}

// Only one of the ranks really runs. It has four of the layers, since its part of the whole model would take
// 8 GB of disk.
TEST_CASE("Qwen3-30B-A3B fits 16 GPUs of 80 GB, and its layers take within a tenth of the plan", "[full]") {
  if (!exists(build_dir() / "tests/lib/dry_pmix.so")) skip("this build has no PMIx");
  Workspace workspace(json::parse(kLargeMixture));
  workspace.write_records(std::vector<Lengths>(32, {4096}));
  const Command flags{"--bf16", "--zero_stage=3", "--per_device_train_batch_size=1", "--max_steps=2",
                      "--save_strategy=no"};
  CHECK(workspace.planned(flags + Command{"--world_size=16"}).at("device_bytes_per_rank").get<double>() <
        70e9);
  check_mixture_on_h100(workspace, flags + Command{"--config_overrides=num_hidden_layers=4"}, 16);
}

}  // namespace
}  // namespace strain::test
