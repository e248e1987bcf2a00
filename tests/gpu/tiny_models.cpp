#include "tests/gpu/tiny_models.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <sstream>

#include "tests/support/launch.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Weights that are larger than usual make each layer matter to the loss.
constexpr const char* kCommonKeys = R"({"vocab_size": 96, "initializer_range": 0.1, "eos_token_id": 1,
    "bos_token_id": 1, "pad_token_id": 0})";
constexpr const char* kGpt2Keys = R"({"n_embd": 64, "n_head": 4, "n_layer": 2, "attn_pdrop": 0})";
constexpr const char* kLlamaKeys = R"({"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
    "num_attention_heads": 4})";
// A delta net's output is nearly zero where a query is nearly orthogonal to its key. With the usual epsilon,
// the norm of that output would magnify rounding errors a hundredfold.
constexpr const char* kQwen35Keys =
    R"({"num_key_value_heads": 2, "head_dim": 16, "full_attention_interval": 2,
    "linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 16, "linear_value_head_dim": 8,
    "rms_norm_eps": 0.003})";
constexpr const char* kGemmaKeys = R"({"num_key_value_heads": 2, "head_dim": 16, "query_pre_attn_scalar": 16,
    "sliding_window": 16})";

// The keys of each family's config.json, besides the common ones. T5's come from tiny_t5.py.
const std::map<std::string, std::vector<const char*>> kFamilyKeys{
    {"t5", {}},
    {"bert", {kLlamaKeys, R"({"attention_probs_dropout_prob": 0})"}},
    {"modernbert",
     {kLlamaKeys, R"({"local_attention": 8, "classifier_pooling": "mean", "mlp_dropout": 0.1})"}},
    {"roberta", {kLlamaKeys, R"({"attention_probs_dropout_prob": 0})"}},
    {"xlm-roberta", {kLlamaKeys, R"({"attention_probs_dropout_prob": 0, "type_vocab_size": 1})"}},
    {"gpt2", {kGpt2Keys}},
    {"btlm",
     {kGpt2Keys, R"({"position_embedding_type": "alibi", "activation_function": "swiglu", "n_inner": 90})"}},
    {"gemma", {kLlamaKeys, kGemmaKeys}},
    {"gemma2", {kLlamaKeys, kGemmaKeys, R"({"attn_logit_softcapping": 2, "final_logit_softcapping": 4})"}},
    {"gemma3_text", {kLlamaKeys, kGemmaKeys, R"({"sliding_window_pattern": 2})"}},
    // Gemma 4 does not scale its scores. With the usual epsilon, a new model's softmax is so sharp that it
    // magnifies rounding errors a thousandfold.
    {"gemma4_text",
     {kLlamaKeys, kGemmaKeys,
      R"({"num_hidden_layers": 3, "head_dim": 8, "global_head_dim": 16, "rms_norm_eps": 0.5,
        "attention_k_eq_v": true,
        "layer_types": ["sliding_attention", "full_attention", "full_attention"], "num_kv_shared_layers": 1,
        "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 96})"}},
    {"granite", {kLlamaKeys, R"({"embedding_multiplier": 3, "residual_multiplier": 0.5, "logits_scaling": 2,
        "attention_multiplier": 0.125})"}},
    {"ministral", {kLlamaKeys, R"({"num_key_value_heads": 2, "sliding_window": 16,
        "layer_types": ["full_attention", "sliding_attention"]})"}},
    {"ministral3",
     {kLlamaKeys, R"({"num_key_value_heads": 2, "head_dim": 16, "rope_parameters": {"rope_type": "yarn",
        "factor": 256, "original_max_position_embeddings": 8, "llama_4_scaling_beta": 0.1}})"}},
    {"olmo2", {kLlamaKeys}},
    {"olmo3",
     {kLlamaKeys, R"({"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]})"}},
    {"phi3", {kLlamaKeys, R"({"partial_rotary_factor": 0.5})"}},
    {"smollm3", {kLlamaKeys, R"({"no_rope_layer_interval": 2})"}},
    {"llama", {kLlamaKeys, R"({"num_key_value_heads": 2})"}},
    {"mistral", {kLlamaKeys, R"({"num_key_value_heads": 1, "sliding_window": 16})"}},
    // Each token chooses all the experts, since rounding could otherwise change its choice.
    {"mixtral",
     {kLlamaKeys, R"({"num_key_value_heads": 2, "num_local_experts": 4, "num_experts_per_tok": 4})"}},
    {"qwen3_5_text", {kLlamaKeys, kQwen35Keys}},
    {"qwen3_5_moe_text",
     {kLlamaKeys, kQwen35Keys,
      R"({"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 32, "shared_expert_intermediate_size": 24})"}},
    {"qwen3_moe",
     {kLlamaKeys,
      R"({"num_key_value_heads": 2, "num_local_experts": 8, "moe_intermediate_size": 32, "output_router_logits": true})"}},
    {"gpt_oss",
     {kLlamaKeys,
      R"({"num_key_value_heads": 2, "head_dim": 16, "sliding_window": 16, "num_local_experts": 4})"}},
    {"qwen2", {kLlamaKeys, R"({"num_key_value_heads": 2, "tie_word_embeddings": true})"}},
    {"qwen3", {kLlamaKeys, R"({"num_key_value_heads": 2, "head_dim": 32})"}},
};

std::vector<double> column(const std::string& file, const char* key) {
  std::istringstream lines(contents(file));
  std::vector<double> values;
  for (std::string line; std::getline(lines, line);) {
    const json value = json::parse(line).at(key);
    values.push_back(value.is_null() ? NAN : value.get<double>());
  }
  return values;
}

double largest_difference(const std::vector<double>& found, const std::vector<double>& expected) {
  if (found.empty() || found.size() != expected.size()) return INFINITY;
  double largest = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const double difference = std::abs(found[i] / expected[i] - 1);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

}  // namespace

std::vector<std::string> families() {
  std::vector<std::string> names;
  names.reserve(kFamilyKeys.size());
  for (const auto& [name, keys] : kFamilyKeys) names.push_back(name);
  return names;
}

bool is_encoder(const std::string& family) { return family.find("bert") != std::string::npos; }

Place on_cpu(int ranks) { return {ranks, {}, {"--use_cpu"}}; }

Place on_gpu(int ranks, int seed, const std::string& also) {
  const std::string folder = build_dir() / "tests/lib";
  const std::string first = also.empty() ? "" : fmt::format("{}/{}.so:", folder, also);
  return {ranks,
          {"env", fmt::format("LD_PRELOAD={}{}/computing_cuda.so", first, folder),
           fmt::format("FAKE_GPU_SEED={}", seed)}};
}

Apart apart(const Figures& found, const Figures& expected) {
  return {std::max(largest_difference(found.losses, expected.losses),
                   largest_difference(found.held_out, expected.held_out)),
          largest_difference(found.norms, expected.norms)};
}

TinyModel::TinyModel(const std::string& family, const json& changes) : family_(family) {
  test::run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()});
  json config = json::parse(family == "t5" ? contents(*this / "config.json") : kCommonKeys);
  config["model_type"] = family;
  for (const char* keys : kFamilyKeys.at(family)) config.update(json::parse(keys));
  config.update(changes);
  write("config.json", config.dump());
  write("tokenizer_config.json", R"({"eos_token": "</s>", "mask_token": "<unk>", "pad_token": "<pad>"})");
}

Command TinyModel::task() const {
  if (family_ == "t5") return {"--task=summarization"};
  return {is_encoder(family_) ? "--task=mlm" : "--task=clm", "--line_by_line"};
}

// Adam divides each gradient by its own size plus epsilon. With the default epsilon, the rounding error of a
// gradient that happens to be near zero would become a large update.
Command TinyModel::training(int ranks, const std::string& output) const {
  return Command{"train",
                 "--config_name=" + *this / "",
                 "--tokenizer_name=" + *this / "",
                 "--train_file=" + *this / "records.jsonl",
                 "--validation_file=" + *this / "records.jsonl",
                 "--output_dir=" + *this / output,
                 fmt::format("--per_device_train_batch_size={}", 6 / ranks)} +
         Command{"--max_steps=4",       "--learning_rate=0.003", "--weight_decay=0.1",
                 "--adam_epsilon=1e-5", "--logging_steps=1",     "--eval_strategy=steps",
                 "--eval_steps=2",      "--max_eval_samples=5",  "--save_strategy=no"} +
         task();
}

Command TinyModel::command(const Place& place, const Command& arguments) const {
  return (place.ranks == 1 ? Command{} : mpirun(place.ranks)) +
         Command{"env", "OMP_NUM_THREADS=1", "STRAIN_DATA_CACHE=" + *this / "cache"} + place.words +
         Command{build_dir() / "bin/strain"} + arguments + place.flags;
}

Outcome TinyModel::run(const Place& place, const Command& arguments) const {
  return test::run(command(place, arguments));
}

Outcome TinyModel::run_ok(const Place& place, const Command& arguments) const {
  return test::run_ok(command(place, arguments));
}

Figures TinyModel::train(const Place& place, const std::string& output, const Command& flags) const {
  run_ok(place, training(place.ranks, output) + flags);
  return figures(output);
}

Figures TinyModel::figures(const std::string& output) const {
  const std::string steps = *this / (output + "/metrics.jsonl");
  return {column(steps, "loss"), column(steps, "grad_norm"),
          column(*this / (output + "/eval.jsonl"), "loss")};
}

Command TinyModel::zero(int stage, const std::string& optimizer, const std::string& parameters) const {
  const auto offload = [&](const std::string& device) {
    return json{{"device", device}, {"nvme_path", path()}};
  };
  // The scale is one at which no step of these models overflows.
  const json config{{"fp16", {{"enabled", "auto"}, {"initial_scale_power", 10}}},
                    {"zero_optimization",
                     {{"stage", stage},
                      {"offload_optimizer", offload(optimizer)},
                      {"offload_param", offload(parameters)}}}};
  return {"--deepspeed=" + write("deepspeed.json", config.dump())};
}

}  // namespace strain::test
