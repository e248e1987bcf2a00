// The stand-in's seed decides the order of its streams, its kernels' blocks, and the sums that a real GPU
// makes with atomics.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

bool repeats(const TinyModel& model, int ranks, const Command& flags) {
  const Command afresh = flags + Command{"--overwrite_output_dir"};
  const Figures first = model.train(on_gpu(ranks, /*seed=*/1), "first", afresh);
  const Figures second = model.train(on_gpu(ranks, /*seed=*/2), "second", afresh);
  return first.losses == second.losses && first.norms == second.norms && first.held_out == second.held_out &&
         contents(model / "first/model.safetensors") == contents(model / "second/model.safetensors");
}

void check_flag(const TinyModel& model, int ranks, const Command& flags) {
  CHECK(repeats(model, ranks, flags + Command{"--full_determinism"}));
  CHECK_THAT(contents(model / "first/runs.jsonl"), has(R"("full_determinism":true)"));
  CHECK_FALSE(repeats(model, ranks, flags));
}

TEST_CASE("A GPU run with flash attention repeats bit for bit, but only with --full_determinism") {
  // In so short a run, bf16's rounding can hide the order of the sums.
  const TinyModel model("llama", {{"attention_dropout", 0.1}});
  check_flag(model, 1, model.zero(2) + Command{"--fp16"});
}

TEST_CASE("A GPU run with memory-efficient attention repeats bit for bit, but only with --full_determinism") {
  check_flag(TinyModel("t5", {{"dropout_rate", 0.1}}), 1, {});
}

TEST_CASE("With --full_determinism every family repeats bit for bit on three GPUs", "[full]") {
  for (const std::string& family : families()) {
    CAPTURE(family);
    CHECK(repeats(TinyModel(family), 3, {"--full_determinism", "--bf16", "--zero_stage=3"}));
  }
}

}  // namespace
}  // namespace strain::test
