#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/formats/tensor_writer.h"
#include "trainer/models/families.h"
#include "trainer/models/families/t5_config.h"
#include "trainer/pretrained/weights.h"
#include "trainer/zero/plan.h"

namespace strain::test {
namespace {

using Values = std::vector<float>;

std::shared_ptr<const TensorReader> write_tensors(const ScratchDir& dir,
                                                  const std::map<std::string, Values>& tensors) {
  std::vector<TensorShape> shapes;
  shapes.reserve(tensors.size());
  for (const auto& [name, values] : tensors) shapes.push_back({name, {std::ssize(values)}});
  TensorWriter writer(dir / "model.safetensors", shapes);
  for (const auto& [name, values] : tensors) writer.append(values);
  writer.commit();
  return std::make_shared<TensorReader>(dir.path());
}

Values values_of(const WeightSource& source, const TensorSpec& tensor, int64_t first = 0) {
  Values values(tensor.numel() - first);
  source(tensor, first, values);
  return values;
}

Fields fields_of(const std::string& type, const std::string& keys) {
  const ScratchDir dir;
  return Fields::read(
      dir.write("config.json", R"({"model_type": ")" + type + (keys.empty() ? "\"" : "\", ") + keys + "}"),
      "");
}

Model model_of(Fields fields) {
  return make_model(fields, [](const auto&, const auto&) { return false; });
}

int64_t parameter_count(const std::filesystem::path& config) {
  return plan_inference(model_of(Fields::read(config, "")).units, DType::kFp32).parameter_count;
}

}  // namespace

TEST_CASE("Stored tensors that do not fit the model are refused by name") {
  const ScratchDir dir;
  const TensorSpec tensor{.name = "shared", .shape = {2}, .aliases = {"head"}};
  const std::vector<UnitSpec> units{{.params = {{.tensors = {tensor}}}}};
  const auto load = [&](const std::map<std::string, Values>& tensors) {
    return values_of(stored_weights(write_tensors(dir, tensors), units, {{"leftover"}}).source, tensor);
  };
  CHECK(load({{"shared", {1, 2}}, {"head", {1, 2}}, {"leftover", {0}}}) == Values{1, 2});
  CHECK(load({{"head", {3, 4}}}) == Values{3, 4});
  CHECK_THROWS_WITH(load({{"other", {1, 2}}}), has("no tensor \"shared\""));
  CHECK_THROWS_WITH(load({{"shared", {1, 2, 3}}}), has("has the shape [3]"));
  CHECK_THROWS_WITH(load({{"shared", {1, 2}}, {"head", {1, 3}}}), has("stored values differ"));
  CHECK_THROWS_WITH(load({{"shared", {1, 2}}, {"adapter", {1}}}), has("no place for the tensor \"adapter\""));
}

TEST_CASE("New tokens get the mean row, an absent head starts afresh, and the user is told") {
  const ScratchDir dir;
  TensorWriter writer(dir / "model.safetensors", {{"table", {2, 2}}, {"pooler", {1}}});
  writer.append(Values{1, 2, 3, 8, 0});
  writer.commit();
  const auto reader = std::make_shared<TensorReader>(dir.path());
  const TensorSpec table{.name = "table", .shape = {4, 2}, .by_token = true};
  const TensorSpec gain{.name = "gain", .shape = {2}, .mean = 1, .may_be_absent = true};
  const std::vector<UnitSpec> units{{.params = {{{table}}, {{gain}}}}};
  const StoredWeights weights = stored_weights(reader, units, {{"pooler"}, 2});
  CHECK(values_of(weights.source, table) == Values{1, 2, 3, 8, 2, 5, 2, 5});
  CHECK(values_of(weights.source, table, 5) == Values{5, 2, 5});
  CHECK(values_of(weights.source, gain) == Values{1, 1});
  CHECK_THAT(weights.notes.at(0), has("left out") && has("pooler"));
  CHECK_THAT(weights.notes.at(1), has("new model: gain"));
  CHECK_THROWS_WITH(stored_weights(reader, units, {{"pooler"}, 3}), has("gives [3, 2]"));
}

TEST_CASE("A T5 configuration is read as transformers 4 and 5 write it") {
  Fields old_flan =
      fields_of("t5", R"("feed_forward_proj": "gated-gelu", "tie_word_embeddings": false, "num_layers": 3)");
  const T5Config config = read_t5_config(old_flan, false);
  CHECK((config.own_head && !config.scale_decoder_outputs && config.num_decoder_layers == 3));
  CHECK((config.activation.gated && config.activation.function == Activation::kGeluTanh));

  Fields new_flan = fields_of(
      "t5", R"("tie_word_embeddings": true, "scale_decoder_outputs": false, "torch_dtype": "bfloat16")");
  make_model(new_flan, [](const auto&, const auto&) { return true; });
  const auto exported = nlohmann::json::parse(new_flan.dump());
  CHECK((exported["tie_word_embeddings"] == false && exported["torch_dtype"] == "float32"));
}

TEST_CASE("A model or a setting that is not implemented is refused by name") {
  for (const auto& [type, keys, message] : std::vector<std::array<std::string, 3>>{
           {"jamba", "", "\"jamba\", and strain implements t5, bert"},
           {"mixtral", R"("router_jitter_noise": 0.01)", "router_jitter_noise"},
           {"mixtral", R"("num_experts_per_tok": 9)", "from 1 to 8"},
           {"qwen3_moe", R"("num_experts": 8, "num_local_experts": 9)", "num_local_experts"},
           {"gpt_oss", R"("hidden_act": "gelu")", "hidden_act"},
           {"t5", R"("feed_forward_proj": "gated-mish")", R"("feed_forward_proj" is "gated-mish")"},
           {"t5", R"("d_model": 0)", "\"d_model\" is 0"},
           {"t5", R"("num_layers": 1e12)", "\"num_layers\""},
           {"t5", R"("dropout_rate": "0.1")", "\"dropout_rate\""},
           {"bert", R"("position_embedding_type": "relative_key")", "relative_key"},
           {"bert", R"("is_decoder": true)", "is_decoder"},
           {"bert", R"("num_attention_heads": 7)", "a divisor of 768"},
           {"gpt2", R"("add_cross_attention": true)", "add_cross_attention"},
           {"gpt2", R"("pruned_heads": {"0": [1]})", "pruned_heads"},
           {"gpt2", R"("activation_function": "swiglu")", "activation_function"},
           {"btlm", R"("position_embedding_type": "rotary")", "learned or alibi"},
           {"llama", R"("rope_scaling": {"type": "axial"})", R"("rope_scaling.type" is "axial")"},
           {"llama", R"("is_causal": false)", "is_causal"},
           {"phi3", R"("rope_scaling": {"type": "longrope", "long_factor": [1]})", "a list of 48 numbers"},
           {"gemma2", R"("use_bidirectional_attention": true)", "use_bidirectional_attention"},
           {"gemma3_text", R"("attn_logit_softcapping": 50)", "attn_logit_softcapping"},
           {"gemma3_text", R"("rope_parameters": {"rope_type": "default"})", "each type of layer"},
           {"gemma4_text", R"("num_kv_shared_layers": 28)", "a layer of each type"},
           {"gemma4_text", R"("per_layer_config": {"05": {"sliding_window": 4}})",
            "per_layer_config.05.sliding_window"},
           {"olmo3", R"("layer_types": ["full_attention"])", "as long as there are layers"},
           {"llama", R"("rope_scaling": {"rope_type": "llama3"})", R"("rope_scaling.factor" is missing)"},
           {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
           {"llama", R"("num_key_value_heads": 5)", "a divisor of 32"},
           {"qwen3", R"("num_hidden_layers": 1, "layer_types": ["linear_attention"])", "layer_types"},
       }) {
    CHECK_THROWS_WITH(model_of(fields_of(type, keys)), has(message));
  }
}

TEST_CASE("A block finds its weights by name, and a wrong or repeated name is refused") {
  UnitSpec unit;
  for (const char* name : {"up.bias", "up", "up_norm", "down"}) unit.add(name, {});
  CHECK_THROWS_WITH(unit.add("up", {}), has("two parameters named \"up\""));
  // The test tells the weights apart by their `rows`.
  const std::vector<Weight> values{{.rows = {0}}, {.rows = {1}}, {.rows = {2}}, {.rows = {3}}};
  const Weights weights(unit, values);
  CHECK(&weights["up_norm"] == &values[2]);
  CHECK((weights.linear("up").weight.rows == values[1].rows &&
         weights.linear("up").bias.rows == values[0].rows));
  CHECK(weights.linear("down").bias.rows.empty());
  CHECK_THROWS_WITH(weights["gate"], has("no parameter named \"gate\"") && has("\"up_norm\""));
  CHECK_THROWS_WITH(weights.bias("down"), has("no parameter named \"down.bias\""));
}

TEST_CASE("An override that nests without end is refused") {
  Fields fields("config.json");
  CHECK_THROWS_WITH(fields.set("n_layer", std::string(60'000, '[') + std::string(60'000, ']')),
                    has("\"n_layer\" nests too deeply"));
}

TEST_CASE("Published configurations give the published parameter counts") {
  const std::filesystem::path configs = corpus_dir() / "hf_configs";
  for (const auto& [name, count] :
       std::map<std::string, int64_t>{{"bert-base-uncased", 109'514'298},
                                      {"gpt2", 124'439'808},
                                      {"llama-3-8b", 8'030'261'248},
                                      {"llama-3.1-8b", 8'030'261'248},
                                      {"llama-3.1-8b-transformers5", 8'030'326'784},
                                      {"mistral-7b-instruct-v0.3", 7'248'023'552},
                                      {"mixtral-8x7b", 46'702'792'704},
                                      {"qwen3-30b-a3b-moe", 30'532'122'624},
                                      {"qwen2.5-0.5b-instruct", 494'032'768},
                                      {"qwen3-0.6b", 596'049'920},
                                      {"t5-11b-v1.0", 11'307'321'344}}) {
    CHECK(parameter_count(configs / name / "config.json") == count);
  }
  const Outcome quantized = run({build_dir() / "bin/strain", "plan", "--config_name", configs / "gpt2-gptq"});
  CHECK(quantized.status == 1);
  CHECK_THAT(quantized.err, has("gpt2-gptq") && has("quant"));
}

TEST_CASE("A new model's weights are the same whichever range is asked for") {
  const TensorSpec tensor{"w", {1000}, 1, 0.5};
  const Values whole = values_of(random_weights(7), tensor);
  CHECK(values_of(random_weights(7), tensor, 123) == Values(whole.begin() + 123, whole.end()));
  CHECK(values_of(random_weights(8), tensor) != whole);
}

}  // namespace strain::test
