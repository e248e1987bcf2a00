// Tests recomputing some layers, offloading their inputs, and running the feed-forward part in tiles.
#include <fmt/core.h>

#include "tests/gpu/same_figures.h"

namespace strain::test {
namespace {

using nlohmann::json;

TEST_CASE("recomputing some layers and offloading their inputs changes no bit") {
  const auto [family, place, flags] = GENERATE(table<std::string, Place, Command>({
      {"t5", on_cpu(), {"--fp16"}},
      {"gpt2", on_cpu(), {"--use_peft", "--lora_target_modules=all-linear"}},
      {"llama", on_gpu(1, 1), {"--bf16", "--full_determinism"}},
  }));
  CAPTURE(family);
  const TinyModel model(family);
  const Command common = flags + model.zero(2);
  const Figures expected = model.train(place, "kept", common + Command{"--recompute_layers=0"});
  const Command some{"--activation_offloading",
                     family == "t5" ? "--recompute_layers=3" : "--recompute_layers=1"};
  check_within(model.train(place, "some", common + some), expected, {});
  check_within(model.train(place, "all", common + Command{"--activation_offloading"}), expected, {});
}

TEST_CASE("a recomputed layer runs every GEMM again but its last") {
  const auto [family, repeated] =
      GENERATE(table<std::string, int>({{"llama", 3}, {"gpt2", 3}, {"gemma", 3}, {"olmo2", 4}}));
  const TinyModel model(family);
  const auto products = [&](int layers) {
    const std::string totals = model.write("totals", "");
    const Place dry{1,
                    {"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/dry_cuda.so").string(),
                     "DRY_CUDA_TOTALS=" + totals}};
    model.run_ok(dry, model.training(1, fmt::format("out{}", layers)) +
                          Command{"--bf16", "--max_steps=1", fmt::format("--recompute_layers={}", layers)});
    return json::parse(contents(totals)).at("matrix_products").get<int>();
  };
  // A run of one step has two passes, since it ends by checking the gradient of its last weights.
  CHECK(products(1) - products(0) == 2 * repeated);
}

TEST_CASE("a micro-batch of several tiles trains as it does in one piece") {
  const auto [family, place, flags] = GENERATE(table<std::string, Place, Command>({
      {"gpt2", on_cpu(), {}},
      {"llama", on_gpu(), {"--use_peft", "--lora_target_modules=all-linear", "--lora_dropout=0.1"}},
  }));
  const TinyModel model(family, {{"hidden_size", 16},
                                 {"n_embd", 16},
                                 {"intermediate_size", 20},
                                 {"num_hidden_layers", 1},
                                 {"n_layer", 1}});
  std::string records;
  for (int copy = 0; copy < 6; ++copy) records += contents(model / "records.jsonl");
  model.write("records.jsonl", records);
  const Command common = flags + Command{"--per_device_train_batch_size=384", "--max_steps=2"};
  const Figures expected = model.train(place, "whole", common + Command{"--recompute_layers=0"});
  const std::string log = contents(model / "whole/metrics.jsonl");
  REQUIRE(json::parse(log.substr(0, log.find('\n'))).at("tokens") > 16384);
  check_within(model.train(place, "tiled", common + Command{"--recompute_layers=1"}), expected,
               kOnlyFp32Rounding);
}

TEST_CASE("offloading activations without recomputing any is refused") {
  const TinyModel model("llama");
  const Outcome outcome = model.run({}, {"plan", "--config_name=" + model / "", "--activation_offloading",
                                         "--gradient_checkpointing=false"});
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.err, has("with --gradient_checkpointing false no layer is recomputed"));
}

}  // namespace
}  // namespace strain::test
