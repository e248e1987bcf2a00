// Checks the experts on a stand-in H100, where ATen's grouped GEMM multiplies by them. The other tests of the
// GPU path run on an A100, which takes one GEMM for each expert.
#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

Place on_h100(int ranks, int seed = 0) {
  Place place = on_gpu(ranks, seed);
  place.words.emplace_back("FAKE_GPU_MODEL=H100");
  return place;
}

// No size is a multiple of 8, and some of the experts get no token.
const nlohmann::json kOddExperts{{"hidden_size", 60},       {"head_dim", 16},
                                 {"intermediate_size", 21}, {"moe_intermediate_size", 21},
                                 {"num_local_experts", 45}, {"num_experts_per_tok", 3}};

}  // namespace

TEST_CASE("An H100's grouped GEMM trains the experts as the CPU does") {
  const auto [family, stage, ranks] =
      GENERATE(table<std::string, int, int>({{"qwen3_moe", 3, 2}, {"gpt_oss", 1, 1}}));
  CAPTURE(family);
  const TinyModel model(family, kOddExperts);
  // At stage 1, the gradients of a step's micro-batches are added up in fp32.
  const Command flags =
      model.zero(stage) + Command{"--bf16", "--router_aux_loss_coef=0.1", "--per_device_train_batch_size=2",
                                  "--gradient_accumulation_steps=2"};
  const Apart found =
      apart(model.train(on_h100(ranks), "gpu", flags), model.train(on_cpu(ranks), "cpu", flags));
  CHECK(found.loss < 3e-3);
  CHECK(found.norm < 3e-2);
}

TEST_CASE("With --full_determinism, a mixture of experts repeats bit for bit") {
  const TinyModel model("gpt_oss", kOddExperts);
  const Command flags{"--bf16", "--full_determinism", "--router_aux_loss_coef=0.1", "--max_steps=2"};
  const Apart found =
      apart(model.train(on_h100(1, 1), "first", flags), model.train(on_h100(1, 2), "second", flags));
  CHECK(found.loss == 0);
  CHECK(found.norm == 0);
}

}  // namespace strain::test
