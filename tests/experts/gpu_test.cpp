// Checks the experts on a stand-in H100, where ATen's grouped GEMM multiplies by them in bf16. The other
// tests of the GPU path run on an A100, which has no such kernel.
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

// Rounding can change a token's choice of experts. gpt-oss normalizes their weights, which would make that
// matter too much, so here its tokens choose all of them.
TEST_CASE("An H100's grouped GEMM trains the experts as the CPU does") {
  const auto [family, stage, ranks] =
      GENERATE(table<std::string, int, int>({{"qwen3_moe", 3, 2}, {"qwen3_moe", 1, 1}, {"gpt_oss", 2, 1}}));
  CAPTURE(family, stage);
  nlohmann::json shape = kOddExperts;
  if (family == "gpt_oss") shape["num_local_experts"] = shape["num_experts_per_tok"];
  const TinyModel model(family, shape);
  // At stage 1, the gradients of a step's micro-batches are added up in fp32.
  const Command flags =
      model.zero(stage) + Command{"--bf16", "--router_aux_loss_coef=0.1", "--per_device_train_batch_size=2",
                                  "--gradient_accumulation_steps=2"};
  const Apart found =
      apart(model.train(on_h100(ranks), "gpu", flags), model.train(on_cpu(ranks), "cpu", flags));
  CHECK(found.loss < 1.5e-3);
  CHECK(found.norm < 1e-2);
}

TEST_CASE("In fp32 a GPU takes one GEMM for each expert, and routes as the CPU does") {
  const TinyModel model("gpt_oss", kOddExperts);
  const Command flags{"--router_aux_loss_coef=0.1", "--recompute_layers=99"};
  const Apart found = apart(model.train(on_h100(1), "gpu", flags), model.train(on_cpu(), "cpu", flags));
  CHECK(found.loss < 2e-7);
  CHECK(found.norm < 1.5e-6);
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
