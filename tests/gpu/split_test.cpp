// Tests steps that are split and plans that are chosen to fit in memory, on the stand-in GPU that computes.
#include <fmt/core.h>

#include "runtime/nccl/buffers.h"
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

TEST_CASE("steps that a small GPU must split follow the CPU's whole ones") {
  const auto [family, ranks, stage] = GENERATE(table<std::string, int, int>({{"t5", 1, 0}, {"llama", 2, 3}}));
  const TinyModel model(family);
  const Command flags = model.zero(stage) + Command{"--gradient_checkpointing=false"};
  const Figures expected = model.train(on_cpu(), "cpu", flags);

  // After NCCL's buffers, this leaves less than the memory check's margin. So a pass may take no more memory
  // than the longest record needs.
  Place small = on_gpu(ranks);
  small.words.push_back(fmt::format("FAKE_GPU_MEMORY={}", nccl_buffer_bytes(ranks) + (200 << 20)));
  CHECK_THAT(model.run_ok(small, model.training(ranks, "gpu") + flags).err, has("are split"));
  const Apart distance = apart(model.figures("gpu"), expected);
  CHECK(distance.loss < 1e-4);
  CHECK(distance.norm < 1e-4);
}

TEST_CASE("the plans that small GPUs choose follow the CPU's plain one") {
  const TinyModel model("llama", {{"num_hidden_layers", 4}});
  const Command flags{"--max_seq_length=48", "--per_device_train_batch_size=1", "--max_steps=2"};
  const Figures expected = model.train(on_cpu(), "cpu", flags + Command{"--gradient_accumulation_steps=2"});

  // Each GPU is only just large enough for these settings, which the run is not told.
  const auto [enough, chosen] = GENERATE(table<Command, std::string>(
      {{{"--zero_stage=3", "--recompute_layers=2"}, "of 4 layers recomputed, no offload"},
       {{"--zero_stage=3", "--recompute_layers=4", "--offload=cpu"}, "offloaded to the host"}}));
  Command plan = model.training(2, "gpu") + flags + enough +
                 Command{"--world_size=2", "--json", "--per_device_eval_batch_size=1"};
  plan.front() = "plan";
  const int64_t bytes = nlohmann::json::parse(model.run_ok({}, plan).out).at("device_bytes_per_rank");
  Place small = on_gpu(2);
  small.words.push_back(
      fmt::format("FAKE_GPU_MEMORY={}", (1 << 30) + nccl_buffer_bytes(2) + bytes + bytes / 10));
  CHECK_THAT(model.run_ok(small, model.training(2, "gpu") + flags).out, has(chosen));
  const Apart distance = apart(model.figures("gpu"), expected);
  CHECK(distance.loss < 1e-5);
  CHECK(distance.norm < 1e-4);
}

}  // namespace
}  // namespace strain::test
