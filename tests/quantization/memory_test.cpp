#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

const Command kUsualQlora{
    "--use_peft", "--lora_r=16",           "--lora_target_modules=all-linear", "--load_in_4bit",
    "--bf16",     "--recompute_layers=99", "--per_device_train_batch_size=1"};

json llama_3(int width, int hidden, int layers) {
  return {{"model_type", "llama"},       {"vocab_size", 128256},
          {"hidden_size", width},        {"intermediate_size", hidden},
          {"num_hidden_layers", layers}, {"num_attention_heads", width / 128},
          {"num_key_value_heads", 8},    {"max_position_embeddings", 8192}};
}

struct PlannedPeak {
  double planned, measured;
};

PlannedPeak planned_peak(int width, int layers, int tokens) {
  json config = llama_3(width, width * 7 / 2, layers);
  config.update({{"vocab_size", 96}, {"num_attention_heads", 8}});
  Workspace workspace(config);
  workspace.write_records({{tokens}, {tokens}});
  const Command run = kUsualQlora + Command{"--use_bnb_nested_quant", "--max_steps=2", "--save_strategy=no"};
  return {workspace.planned(run).at("device_bytes_per_rank"),
          gpu_use(workspace, workspace.train(run)).allocated_bytes};
}

TEST_CASE("In 4 bits, Llama-3-8B fits a GPU of 12 GiB and Llama-3-70B one of 48 GiB or 16 GiB") {
  Workspace small(llama_3(4096, 14336, 32));
  small.write_records({{4096}});
  const Command on_gpu = kUsualQlora + Command{"--offload=none"};
  CHECK(small.planned(on_gpu + Command{"--gpu_memory=12G"}).at("fits") == true);
  CHECK(small.planned(on_gpu + Command{"--gpu_memory=12G", "--load_in_4bit=false"}).at("fits") == false);

  Workspace large(llama_3(8192, 28672, 80));
  large.write_records({{2048}});
  const Command nested = kUsualQlora + Command{"--use_bnb_nested_quant"};
  CHECK(large.planned(nested + Command{"--gpu_memory=48G", "--offload=none"}).at("fits") == true);
  const std::string offload = large.configure(json::parse(R"({"zero_optimization": {"stage": 3,
      "offload_param": {"device": "cpu"}, "offload_optimizer": {"device": "cpu"}}})"));
  CHECK(large.planned(nested + Command{"--gpu_memory=16G", offload}).at("fits") == true);
}

// With so few tokens, the dequantized matrix is most of the activations, and keeping one for each layer would
// double the peak. A tiny model shows what cuBLAS's workspaces take.
TEST_CASE("A QLoRA run's peak on a GPU is as planned") {
  const PlannedPeak tiny = planned_peak(64, 1, 8);
  for (const int layers : {2, 4}) {
    const PlannedPeak peak = planned_peak(1024, layers, 128);
    CHECK(peak.measured - (tiny.measured - tiny.planned) == Approx(peak.planned).epsilon(0.1));
  }
}

}  // namespace
}  // namespace strain::test
