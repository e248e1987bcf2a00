#include "trainer/models/t5_config.h"

#include <map>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/json_file.h"

namespace strain {
namespace {

using nlohmann::json;

class Fields {
 public:
  Fields(const std::filesystem::path& file, const json& object) : file_(file), object_(object) {}

  // Null where the key is absent.
  const json& operator[](const char* key) const {
    static const json absent;
    const auto found = object_.find(key);
    return found == object_.end() ? absent : *found;
  }

  [[noreturn]] void refuse(const char* key, std::string_view expected) const {
    throw Error("{}: \"{}\" is {}; it must be {}. Correct the file.", file_.string(), key,
                object_.contains(key) ? object_.at(key).dump() : "missing", expected);
  }

  template <class T>
  T number(const char* key, const json& value, T least, T most) const {
    const bool right_kind = std::is_integral_v<T> ? value.is_number_integer() : value.is_number();
    if (!right_kind || value.get<double>() < static_cast<double>(least) ||
        value.get<double>() > static_cast<double>(most)) {
      refuse(key,
             fmt::format("a {}number from {} to {}", std::is_integral_v<T> ? "whole " : "", least, most));
    }
    return value.get<T>();
  }

  // Leaves `field` alone where the key is absent.
  template <class T>
  void read(const char* key, T& field, std::type_identity_t<T> least, std::type_identity_t<T> most) const {
    if (!(*this)[key].is_null()) field = number(key, (*this)[key], least, most);
  }

  bool flag(const char* key, bool fallback) const {
    const json& value = (*this)[key];
    if (!value.is_null() && !value.is_boolean()) refuse(key, "true or false");
    return value.is_null() ? fallback : value.get<bool>();
  }

 private:
  const std::filesystem::path& file_;
  const json& object_;
};

void read_sizes(const Fields& fields, T5Config& config) {
  // Several times those of the largest T5, and small enough that no product of them overflows.
  constexpr int64_t kMostWidth = 1 << 18, kMostLayers = 1024;
  fields.read("vocab_size", config.vocab_size, 2, 1 << 22);
  fields.read("d_model", config.d_model, 1, kMostWidth);
  fields.read("d_kv", config.d_kv, 1, 4096);
  fields.read("d_ff", config.d_ff, 1, kMostWidth);
  fields.read("num_heads", config.num_heads, 1, 4096);
  fields.read("num_layers", config.num_layers, 1, kMostLayers);
  config.num_decoder_layers = config.num_layers;
  fields.read("num_decoder_layers", config.num_decoder_layers, 1, kMostLayers);
  fields.read("relative_attention_num_buckets", config.relative_attention_num_buckets, 4, 1 << 16);
  const int64_t least_distance = config.relative_attention_num_buckets / 2 + 1;
  fields.read("relative_attention_max_distance", config.relative_attention_max_distance, least_distance,
              1 << 30);
  if (config.relative_attention_max_distance < least_distance) {
    fields.refuse("relative_attention_max_distance", "more than half the number of buckets");
  }
}

// transformers derives "dense_act_fn" and "is_gated_act" from "feed_forward_proj", but stored ones win.
Activation read_activation(const Fields& fields) {
  static const std::map<std::string, Activation::Function> known{{"relu", Activation::kRelu},
                                                                 {"gelu_new", Activation::kGeluTanh},
                                                                 {"gelu_pytorch_tanh", Activation::kGeluTanh},
                                                                 {"silu", Activation::kSilu},
                                                                 {"swish", Activation::kSilu}};
  const auto text = [&](const char* key, const std::string& fallback) {
    if (!fields[key].is_null() && !fields[key].is_string()) fields.refuse(key, "a string");
    return fields[key].is_null() ? fallback : fields[key].get<std::string>();
  };
  const std::string projection = text("feed_forward_proj", "relu");
  const bool gated = projection.starts_with("gated-");
  const std::string derived = projection == "gated-gelu" ? "gelu_new" : projection.substr(gated ? 6 : 0);
  const auto function = known.find(text("dense_act_fn", derived));
  if (function == known.end()) {
    fields.refuse(fields["dense_act_fn"].is_null() ? "feed_forward_proj" : "dense_act_fn",
                  "an activation that strain implements: relu, gelu_new, silu, or a gated one");
  }
  return {function->second, fields.flag("is_gated_act", gated)};
}

void read_tokens(const Fields& fields, T5Config& config) {
  const auto last = static_cast<int32_t>(config.vocab_size - 1);
  fields.read("pad_token_id", config.decoder_start_token_id, 0, last);
  fields.read("decoder_start_token_id", config.decoder_start_token_id, 0, last);
  if (fields["eos_token_id"].is_null()) return;
  config.eos_token_ids.clear();
  // A lone number iterates as a list of one.
  for (const json& id : fields["eos_token_id"]) {
    config.eos_token_ids.push_back(fields.number("eos_token_id", id, 0, last));
  }
}

}  // namespace

T5Config read_t5_config(const std::filesystem::path& file) {
  const json object = read_json_object(file, "the model's configuration");
  const Fields fields(file, object);
  if (fields["model_type"] != "t5") {
    throw Error(
        "{}: \"model_type\" is {}, and strain implements only \"t5\" (v1.0, v1.1 and flan). Train other "
        "models with their own Python under srun --deepspeed.",
        file.string(), fields["model_type"].dump());
  }
  if (!fields["quantization_config"].is_null()) {
    throw Error(
        "{}: it has a \"quantization_config\", and strain does not read quantized weights. Use the "
        "unquantized model.",
        file.string());
  }
  T5Config config;
  read_sizes(fields, config);
  read_tokens(fields, config);
  fields.read("dropout_rate", config.dropout_rate, 0, 0.99F);
  fields.read("layer_norm_epsilon", config.layer_norm_epsilon, 0, 1);
  fields.read("initializer_factor", config.initializer_factor, 0, 1000);
  config.activation = read_activation(fields);
  const bool tied = fields.flag("tie_word_embeddings", true);
  config.scale_decoder_outputs = fields.flag("scale_decoder_outputs", tied);
  config.own_head = !tied;
  config.json = object.dump();
  return config;
}

std::string exported_json(const T5Config& config) {
  json object = json::parse(config.json);
  object["architectures"] = {"T5ForConditionalGeneration"};
  object["decoder_start_token_id"] = config.decoder_start_token_id;
  object["dtype"] = "float32";
  if (object.contains("torch_dtype")) object["torch_dtype"] = "float32";
  // This spelling means the same to transformers 4 and 5.
  if (config.own_head && !config.scale_decoder_outputs) object["tie_word_embeddings"] = false;
  return object.dump(2) + "\n";
}

}  // namespace strain
