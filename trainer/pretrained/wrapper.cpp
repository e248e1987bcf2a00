#include "trainer/pretrained/wrapper.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runtime/error.h"
#include "trainer/io/input_file.h"

namespace strain {

struct WrapperKind {
  std::string_view model_type;
  std::string_view architecture, classifier_architecture;
  std::string_view text_type;
  bool ties_by_default = true;
  // If this is set, "text_config" chooses between the two types. Otherwise transformers ignores its type.
  std::string_view other_text_type;
  std::string_view unused_key;  // a setting that the text model's own class applies, and the wrapper does not
};

namespace {

constexpr std::array kWrappers = std::to_array<WrapperKind>({
    {.model_type = "gemma3",
     .architecture = "Gemma3ForConditionalGeneration",
     .classifier_architecture = "Gemma3ForSequenceClassification",
     .text_type = "gemma3_text",
     .unused_key = "final_logit_softcapping"},
    {.model_type = "gemma4", .architecture = "Gemma4ForConditionalGeneration", .text_type = "gemma4_text"},
    {.model_type = "mistral3",
     .architecture = "Mistral3ForConditionalGeneration",
     .text_type = "mistral",
     .other_text_type = "ministral3"},
    {.model_type = "qwen3_5",
     .architecture = "Qwen3_5ForConditionalGeneration",
     .classifier_architecture = "Qwen3_5ForSequenceClassification",
     .text_type = "qwen3_5_text",
     .ties_by_default = false},
    {.model_type = "qwen3_5_moe",
     .architecture = "Qwen3_5MoeForConditionalGeneration",
     .text_type = "qwen3_5_moe_text",
     .ties_by_default = false},
});

constexpr const char* kTextConfigKey = "text_config";
constexpr const char* kTieKey = "tie_word_embeddings";

// These describe the head or the whole model, so only the wrapper's values count.
constexpr std::array<std::string_view, 6> kWrapperKeys{
    "architectures", "id2label", "label2id", "num_labels", "problem_type", "quantization_config"};

bool holds_key(const Fields& fields, const std::string& key) {
  return fields.has(key) || fields.has_null(key);
}

void copy_key(const std::string& key, const Fields& from, Fields& to) {
  holds_key(from, key) ? to.set(key, from.shown(key)) : to.erase(key);
}

}  // namespace

bool is_wrapper_config(const std::filesystem::path& file) {
  if (!is_present(file)) return false;
  const std::string type = Fields::read(file, "the model's configuration").text("model_type", "");
  return std::ranges::count(kWrappers, type, &WrapperKind::model_type) > 0;
}

std::optional<Wrapper> Wrapper::of(const Fields& config) {
  const auto* kind = std::ranges::find(kWrappers, config.text("model_type", ""), &WrapperKind::model_type);
  if (kind == kWrappers.end()) return std::nullopt;
  if (config.has(kTextConfigKey)) return Wrapper(*kind, config);
  throw Error(
      "{}: {} is a multimodal model, and there is no \"text_config\" for its text model. Use the published "
      "config.json, or for a new text model give --model_type {}.",
      config.origin(), kind->model_type, kind->text_type);
}

std::string Wrapper::model_type() const { return std::string(kind_->model_type); }
std::string Wrapper::architecture() const { return std::string(kind_->architecture); }
std::string Wrapper::classifier_architecture() const { return std::string(kind_->classifier_architecture); }

Fields Wrapper::text_config() const {
  Fields text = config_.child(kTextConfigKey);
  const std::string usual_type(kind_->text_type);
  const std::string type = kind_->other_text_type.empty() ? usual_type : text.text("model_type", usual_type);
  if (type != usual_type && type != kind_->other_text_type)
    text.refuse("model_type", fmt::format("{} or {}", usual_type, kind_->other_text_type));
  text.set("model_type", type);
  for (const std::string_view key : kWrapperKeys) copy_key(std::string(key), config_, text);
  text.set(kTieKey, config_.flag(kTieKey, kind_->ties_by_default) ? "true" : "false");
  // Generation prefers the wrapper's end tokens. The pad token, whose row does not train, is the text
  // model's.
  if (config_.has("eos_token_id")) copy_key("eos_token_id", config_, text);
  if (const std::string unused(kind_->unused_key); !unused.empty()) text.set(unused, "null");
  return text.clone();
}

Fields Wrapper::with_text_config(const Fields& text) const {
  const Fields before = text_config();
  Fields outer = config_.clone(), inner = config_.child(kTextConfigKey);
  std::set<std::string> keys;
  for (const Fields* fields : {&before, &text}) {
    for (const std::string& key : fields->keys()) keys.insert(key);
  }
  for (const std::string& key : keys) {
    if (before.shown(key) == text.shown(key) && holds_key(before, key) == holds_key(text, key)) continue;
    const bool is_outer = std::ranges::count(kWrapperKeys, key) > 0;
    if (is_outer || outer.has(key)) copy_key(key, text, outer);
    if (!is_outer) copy_key(key, text, inner);
  }
  // Some of transformers' classes read the wrapper's value of these, and others the text model's.
  for (Fields* fields : {&outer, &inner}) {
    for (const char* key : {kTieKey, "dtype"}) copy_key(key, text, *fields);
    if (fields->has("torch_dtype")) fields->set("torch_dtype", text.shown("dtype"));
  }
  outer.set(kTextConfigKey, inner.dump());
  return outer;
}

void Wrapper::check_overrides(const Overrides& overrides) const {
  for (const auto& [key, value] : overrides) {
    if (!key.empty() && key == kind_->unused_key) {
      throw Error("--config_overrides: a {} model does not apply \"{}\". Leave it out.", kind_->model_type,
                  key);
    }
    if (key != "model_type" && !key.starts_with(kTextConfigKey) && !key.ends_with("_config")) continue;
    throw Error(
        "--config_overrides: in a {} model, it changes only the text model's settings, and \"{}\" is none of "
        "them. Give a key as it stands inside \"text_config\", such as attention_dropout.",
        kind_->model_type, key);
  }
}

}  // namespace strain
