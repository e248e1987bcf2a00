#include "tests/memory/workspace.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

using nlohmann::json;

const Command kUsualQlora{"--use_peft",
                          "--lora_r=16",
                          "--lora_target_modules=all-linear",
                          "--load_in_4bit",
                          "--bf16",
                          "--gradient_checkpointing",
                          "--per_device_train_batch_size=1"};

json llama_3(int width, int hidden, int layers) {
  return {{"model_type", "llama"},       {"vocab_size", 128256},
          {"hidden_size", width},        {"intermediate_size", hidden},
          {"num_hidden_layers", layers}, {"num_attention_heads", width / 128},
          {"num_key_value_heads", 8},    {"max_position_embeddings", 8192}};
}

// Checks the plan against the allocator's peak with 2 and with 4 layers, so that both the part that grows
// with the layers and the rest must be right.
void check_planned_peak(json config, int tokens, const Command& flags) {
  std::vector<double> planned, peaks;
  for (const int layers : {2, 4}) {
    config["num_hidden_layers"] = layers;
    Workspace workspace(config);
    workspace.write_records({{tokens}, {tokens}});
    const Command run = kUsualQlora + flags + Command{"--max_steps=2", "--save_strategy=no"};
    planned.push_back(workspace.planned(run).at("device_bytes_per_rank"));
    peaks.push_back(gpu_use(workspace, workspace.train(run)).allocated_bytes);
    CHECK(peaks.back() <= planned.back());
    CHECK(peaks.back() >= 0.8 * planned.back());
  }
  CHECK(peaks[1] - peaks[0] == Approx(planned[1] - planned[0]).epsilon(0.1));
}

TEST_CASE("In 4 bits, Llama-3-8B fits a GPU of 12 GiB and Llama-3-70B one of 48 GiB or 16 GiB") {
  Workspace small(llama_3(4096, 14336, 32));
  small.write_records({{4096}});
  CHECK(small.planned(kUsualQlora + Command{"--gpu_memory=12G"}).at("fits") == true);
  CHECK(small.planned(kUsualQlora + Command{"--gpu_memory=12G", "--load_in_4bit=false"}).at("fits") == false);

  Workspace large(llama_3(8192, 28672, 80));
  large.write_records({{2048}});
  const Command nested = kUsualQlora + Command{"--use_bnb_nested_quant"};
  CHECK(large.planned(nested + Command{"--gpu_memory=48G"}).at("fits") == true);
  const std::string offload = large.configure(json::parse(R"({"zero_optimization": {"stage": 3,
      "offload_param": {"device": "cpu"}, "offload_optimizer": {"device": "cpu"}}})"));
  CHECK(large.planned(nested + Command{"--gpu_memory=16G", offload}).at("fits") == true);
}

// With so few tokens, the dequantized matrix is most of the activations.
TEST_CASE("A QLoRA run's peak on a GPU is as planned") {
  json config = llama_3(1024, 3584, 0);
  config["vocab_size"] = 1024;
  check_planned_peak(config, 128, {"--use_bnb_nested_quant"});
}

TEST_CASE("A QLoRA run's peak on a GPU is as planned at the width of Llama-3-8B", "[full]") {
  check_planned_peak(llama_3(4096, 14336, 0), 4096, {});
}

}  // namespace
}  // namespace strain::test
