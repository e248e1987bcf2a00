// Trains on records of many different lengths on the dry-run GPU, where ATen's real caching allocator runs.
#include <fmt/core.h>

#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

constexpr double kMebibyte = 1 << 20;

std::string gpu_of(double bytes) { return fmt::format("FAKE_GPU_MEMORY={:.0f}", bytes); }

double planned_bytes(const Workspace& workspace, const Command& flags) {
  return workspace.planned(flags).at("device_bytes_per_rank");
}

void check_reserve(const char* name, double planned, const GpuUse& use) {
  fmt::print("{}: planned {:.0f} MiB, reserved {:.0f}, allocated {:.0f}\n", name, planned / kMebibyte,
             use.reserved_bytes / kMebibyte, use.allocated_bytes / kMebibyte);
  CHECK(use.reserved_bytes == Approx(planned).epsilon(0.1));
  CHECK(use.allocated_bytes > kMinTensorShare * planned);
}

// Each batch is a little longer than the one before, so that it never fits the blocks that the allocator has
// cached.
std::vector<Lengths> growing_lengths(int batch_size, Lengths most) {
  constexpr int kSteps = 16;
  std::vector<Lengths> records;
  for (int step = 1; step <= kSteps; ++step) {
    for (int i = batch_size - 1; i >= 0; --i)
      records.push_back({most.source * step / kSteps - i, most.target * step / kSteps});
  }
  return records;
}

TEST_CASE("on ragged records the GPU's reserve stays within a tenth of the plan") {
  const bool is_causal = GENERATE(true, false);
  Workspace workspace(is_causal ? medium_llama() : medium_t5());
  workspace.write_records(growing_lengths(4, is_causal ? Lengths{4096} : Lengths{1024, 256}));
  const Command flags{"--bf16", "--per_device_train_batch_size=4", "--num_train_epochs=1"};
  check_reserve(is_causal ? "Llama" : "T5", planned_bytes(workspace, flags),
                gpu_use(workspace, workspace.train(flags)));
}

TEST_CASE("Llama-3-8B's reserve stays within a tenth of the plan on ragged records", "[full]") {
  if (!exists(build_dir() / "tests/lib/dry_pmix.so")) skip("this build has no PMIx");
  Workspace workspace(llama_8b());
  // Only one of the 64 ranks really runs. All records of a step have the same length, so that this rank meets
  // every length.
  std::vector<Lengths> records;
  for (const Lengths each : ragged_lengths(20, {2600}, {4500})) records.insert(records.end(), 64, each);
  workspace.write_records(records);
  const Command flags{"--bf16", "--zero_stage=3", "--per_device_train_batch_size=1", "--num_train_epochs=1",
                      "--save_strategy=no"};
  check_reserve(
      "Llama-3-8B", planned_bytes(workspace, flags + Command{"--world_size=64"}),
      gpu_use(workspace, workspace.train(flags), {"PMIX_NAMESPACE=dry", "PMIX_RANK=5", "DRY_PMIX_SIZE=64"}));
}

TEST_CASE("a run whose longest record only just fits the GPU survives many ragged steps") {
  const auto [shape, most, settings] = GENERATE(table<json, Lengths, Command>({
      {medium_llama(), {8192}, {"--bf16"}},
      {medium_llama(), {8192}, {"--recompute_layers=99", "--zero_stage=3"}},
      {medium_t5(), {2048, 512}, {"--bf16", "--zero_stage=2", "--offload=cpu"}},
      {medium_t5(), {4095, 256}, {"--bf16", "--recompute_layers=99"}},
  }));
  Workspace workspace(shape);
  workspace.write_records(ragged_lengths(96, {8, most.target / 64}, most));
  const Command flags = only_splitting() + settings +
                        Command{"--no_shuffle=false", "--max_steps=12", "--max_eval_samples=16",
                                "--validation_file=" + workspace / "records.jsonl"};
  // Gradient accumulation makes the estimate include the fp32 gradient sums, which a split step needs too.
  const double least = planned_bytes(
      workspace, flags + Command{"--zero_stage=2"} + settings +
                     Command{"--per_device_train_batch_size=1", "--gradient_accumulation_steps=8",
                             "--per_device_eval_batch_size=1"});
  const Command batch{"--per_device_train_batch_size=8"};
  const GpuUse use = gpu_use(workspace, workspace.train(flags + batch), {gpu_of(least + 100 * kMebibyte)});
  CHECK_THAT(use.outcome.err, has("are split"));
  CHECK(planned_bytes(workspace, flags + batch) > 2 * least);
}

TEST_CASE("a packed record counts as its padded sequences where attention pads") {
  // Without flash attention, dropout makes attention pad.
  json shape = medium_llama();
  shape["attention_dropout"] = 0.1;
  Workspace workspace(shape);
  std::vector<Lengths> records(4, {1000});
  records.insert(records.end(), size_t{4} * 50, {20});
  workspace.write_records(records);
  const Command flags = only_splitting() + Command{"--packing", "--max_seq_length=1999",
                                                   "--per_device_train_batch_size=4", "--max_steps=2"};
  const std::string gpu = gpu_of(8000 * kMebibyte);
  CHECK_THAT(gpu_use(workspace, workspace.train(flags + Command{"--bf16"}), {gpu}).outcome.err,
             !has("are split"));
  CHECK_THAT(gpu_use(workspace, workspace.train(flags), {gpu}).outcome.err, has("are split"));
  CHECK_THAT(refusal(run(on_dry_run_gpu() + Command{gpu_of(2000 * kMebibyte)} + workspace.train(flags))),
             has("records.jsonl, example 1: this record of 1980 tokens in 50 packed sequences, the longest "
                 "of 1000"));
}

TEST_CASE("generation is split where its beams would not fit") {
  Workspace workspace(medium_t5());
  workspace.write_records(ragged_lengths(64, {8, 2}, {32, 8}));
  const Command flags = only_splitting() +
                        Command{"--max_steps=1",           "--validation_file=" + workspace / "records.jsonl",
                                "--predict_with_generate", "--per_device_eval_batch_size=64",
                                "--num_beams=64",          "--generation_max_length=16",
                                "--min_length=16",         "--config_overrides=vocab_size=96,num_heads=12"};
  const double planned = planned_bytes(workspace, flags);
  check_reserve("generation", planned, gpu_use(workspace, workspace.train(flags)));
  CHECK_THAT(gpu_use(workspace, workspace.train(flags), {gpu_of(planned / 2)}).outcome.err,
             has("the longest evaluation batches are split"));
}

TEST_CASE("the user's settings for the allocator are obeyed") {
  Workspace workspace(medium_llama());
  workspace.write_records(growing_lengths(4, {4096}));
  const Command flags = only_splitting() + Command{"--bf16", "--per_device_train_batch_size=4"};
  const double planned = planned_bytes(workspace, flags);
  const GpuUse unreserved = gpu_use(workspace, workspace.train(flags + Command{"--max_steps=1"}),
                                    {"PYTORCH_ALLOC_CONF=max_split_size_mb:64"});
  CHECK(unreserved.reserved_bytes < planned / 2);

  const GpuUse capped =
      gpu_use(workspace, workspace.train(flags + Command{"--num_train_epochs=1"}),
              {"PYTORCH_CUDA_ALLOC_CONF=per_process_memory_fraction:0.1", gpu_of(8 * planned)});
  CHECK_THAT(capped.outcome.err, has("are split"));
  CHECK(capped.reserved_bytes <= 0.8 * planned);
}

}  // namespace
}  // namespace strain::test
