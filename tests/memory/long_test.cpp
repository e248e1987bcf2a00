// Llama-3-8B at the limits of a GPU's memory, on the dry-run GPU.
#include <fmt/core.h>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

constexpr double kGibibyte = 1 << 30;

Command as_first_of(int ranks, int gpu_gibibytes) {
  if (!exists(build_dir() / "tests/lib/dry_pmix.so")) skip("this build has no PMIx");
  return {"PMIX_NAMESPACE=dry", "PMIX_RANK=0", fmt::format("DRY_PMIX_SIZE={}", ranks), "FAKE_GPU_MODEL=H100",
          fmt::format("FAKE_GPU_MEMORY={:.0f}", gpu_gibibytes * kGibibyte)};
}

json long_llama(int layers) {
  json shape = llama_8b();
  shape.update({{"num_hidden_layers", layers}, {"max_position_embeddings", 1 << 22}});
  return shape;
}

// Each rank holds 524,288 tokens of one sequence.
Command long_sequence_flags(int ranks) {
  return {"--task=sft",
          "--bf16",
          "--zero_stage=3",
          "--per_device_train_batch_size=1",
          "--max_steps=1",
          "--save_strategy=no",
          "--activation_offloading",
          fmt::format("--sequence_parallel_size={}", ranks),
          fmt::format("--max_seq_length={}", ranks << 19)};
}

TEST_CASE("the plan fits 524,288 tokens of Llama-3-8B on each GPU of 80 GiB") {
  const int ranks = GENERATE(1, 8);
  const Workspace workspace(long_llama(32));
  const json on_host{{"device", "cpu"}};
  const std::string offload = workspace.configure(
      {{"zero_optimization", {{"stage", 3}, {"offload_optimizer", on_host}, {"offload_param", on_host}}}});
  const json plan =
      workspace.planned(long_sequence_flags(ranks) +
                        Command{offload, "--gpu_memory=80G", fmt::format("--world_size={}", ranks)});
  CHECK(plan.at("fits") == true);
  CHECK(plan.at("host_bytes_per_rank") > 32 * 4 * kGibibyte);
}

// The activations' peak does not depend on the number of layers, whose inputs are on the host. A test machine
// could not hold the model's state too, so that stays on a larger GPU. The memory check is off, because it
// counts host memory that a dry run does not use.
TEST_CASE("a few layers of Llama-3-8B take what the plan says on a very long sequence", "[full]") {
  const auto [ranks, layers] = GENERATE(table<int, int>({{1, 2}, {1, 4}, {8, 2}, {8, 4}}));
  Workspace workspace(long_llama(layers));
  workspace.write_records({{ranks << 19}});
  const Command flags = long_sequence_flags(ranks) + Command{"--offload=none", "--no_memory_check"};
  const double planned =
      workspace.planned(flags + Command{fmt::format("--world_size={}", ranks)}).at("device_bytes_per_rank");
  const GpuUse use = gpu_use(workspace, workspace.train(flags), as_first_of(ranks, 140));
  fmt::print("{} ranks, {} layers: planned {:.1f} GiB, reserved {:.1f}, allocated {:.1f}\n", ranks, layers,
             planned / kGibibyte, use.reserved_bytes / kGibibyte, use.allocated_bytes / kGibibyte);
  CHECK(use.allocated_bytes == Approx(planned).epsilon(0.1));
  CHECK(use.allocated_bytes < planned);
}

TEST_CASE("each of 64 ranks trains Llama-3-8B on short records in 8 GiB", "[full]") {
  Workspace workspace(llama_8b());
  workspace.write_records(std::vector<Lengths>(64, {512}));
  const Command flags{"--bf16",
                      "--zero_stage=3",
                      "--zero_shard_size=64",
                      "--recompute_layers=32",
                      "--per_device_train_batch_size=1",
                      "--max_steps=1",
                      "--save_strategy=no"};
  CHECK(gpu_use(workspace, workspace.train(flags), as_first_of(64, 80)).reserved_bytes < 8 * kGibibyte);
}

}  // namespace
}  // namespace strain::test
