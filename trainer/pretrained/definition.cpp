#include "trainer/pretrained/definition.h"

#include <fmt/ranges.h>

#include <utility>

#include "runtime/error.h"
#include "trainer/chat/chat.h"
#include "trainer/pretrained/stored_adapter.h"
#include "trainer/pretrained/task_head.h"
#include "trainer/pretrained/weights.h"
#include "trainer/pretrained/wrapped_tensors.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"
#include "trainer/tokenizer/media_placeholders.h"

namespace strain {
namespace {

Fields read_config(const std::filesystem::path& file, const ModelFlags& flags) {
  Fields config = file.empty() ? Fields("--model_type") : Fields::read(file, "the model's configuration");
  if (file.empty()) config.set("model_type", flags.model_type);
  if (!flags.model_type.empty() && config.text("model_type", "") != flags.model_type) {
    throw Error("{}: \"model_type\" is {}, but --model_type is {}. Leave the flag out.", file.string(),
                config.shown("model_type"), flags.model_type);
  }
  return config;
}

// Mistral publishes its models in FP8 under their plain names.
void refuse_fp8(const Fields& config) {
  if (config.child("quantization_config").text("quant_method", "") != "fp8") return;
  throw Error(
      "{}: the model is quantized to FP8, which strain does not read. Use its 16-bit variant, whose name on "
      "the hub usually ends in -BF16 or lacks -FP8.",
      config.origin());
}

// Returns the text model's configuration. Without a folder to take the other weights from, that is all.
Fields unwrap(const Wrapper& wrapper, const ModelFlags& flags, ModelDefinition& made) {
  wrapper.check_overrides(flags.config_overrides);
  Fields text = wrapper.text_config();
  if (flags.model_name_or_path.empty()) {
    made.notes.push_back(fmt::format("a new {} model has no weights for images, so this is a {} model",
                                     wrapper.model_type(), text.text("model_type", "")));
    return text;
  }
  made.wrapper = wrapper;
  if (!made.weights) return text;
  // Mistral Small 3 has a head of its own and does not say so. transformers too then goes by the weights.
  if (text.flag("tie_word_embeddings", false) &&
      stored_tensors_differ(*made.weights, path_in_wrapper("model.embed_tokens.weight"), kCausalHead)) {
    text.set("tie_word_embeddings", "false");
    made.notes.emplace_back("the stored head differs from the embedding, so the two are not tied");
  }
  return text;
}

void build_model(ModelDefinition& made) {
  const auto path = [&](const std::string& name) { return made.wrapper ? path_in_wrapper(name) : name; };
  made.model = make_model(made.config, [&](const std::string& a, const std::string& b) {
    return made.weights && stored_tensors_differ(*made.weights, path(a), path(b));
  });
  if (!made.wrapper) return;
  name_as_in_wrapper(made.model.units);
  for (const std::string& name : std::exchange(made.model.unused_tensors, {}))
    made.model.unused_tensors.insert(path(name));
  made.config.set("architectures", fmt::format("[{:?}]", made.wrapper->architecture()));
  made.model.classifier_architecture = made.wrapper->classifier_architecture();
}

void check_task(const Task& task, const Model& model, const Fields& config) {
  if (task.suits(model.kind)) return;
  std::vector<std::string_view> fitting;
  for (const Task* other : all_tasks()) {
    if (other->suits(model.kind)) fitting.push_back(other->traits.name);
  }
  throw Error("{}: a {} model cannot learn this --task. Give --task {}, or another model.", config.origin(),
              config.text("model_type", ""), fmt::join(fitting, " or "));
}

// Refuses overrides that the model would ignore. `stored` is the file's configuration, `asked` is that with
// the overrides, and `config` is what building the model has made of it.
void check_overrides(const Overrides& overrides, const Fields& stored, const Fields& asked,
                     const Fields& config, std::vector<std::string>& notes) {
  const std::vector<std::string> stored_keys = stored.keys();
  for (const auto& [key, value] : overrides) {
    // A model that has RoPE reads its base wherever the configuration keeps it.
    const bool is_rope = key == "rope_scaling" || key == "rope_parameters";
    const bool was_read = config.was_read(is_rope ? "rope_theta" : key) || is_special_id_key(key);
    if (config.shown(key) != asked.shown(key)) {
      throw Error("--config_overrides: strain sets \"{}\" to {} for this model. Leave it out.", key,
                  config.shown(key));
    }
    if (was_read) continue;
    if (std::ranges::count(stored_keys, key) == 0) {
      throw Error("--config_overrides: a {} model has no setting \"{}\". Spell it as config.json does.",
                  config.text("model_type", ""), key);
    }
    notes.push_back(
        fmt::format("--config_overrides: \"{}\" goes into config.json, and has no effect on training", key));
  }
}

void fit_vocabulary(const Tokenizer& tokenizer, const Overrides& overrides, ModelDefinition& made) {
  const int64_t rows = made.model.dimensions.vocabulary;
  // Gemma 3's text models have no row for their tokenizer's last token, which stands for an image.
  if (MediaPlaceholders(tokenizer).text_vocabulary_size() <= rows) return;
  if (rows < tokenizer.folder_vocabulary_size() && overrides_key(overrides, "vocab_size")) {
    throw Error(
        "--config_overrides: vocab_size={} has no room for the tokenizer's {} tokens. Raise it, or leave it "
        "out.",
        rows, tokenizer.folder_vocabulary_size());
  }
  made.stored_tokens = rows;
  made.config.set("vocab_size", std::to_string(tokenizer.vocabulary_size()));
}

}  // namespace

ModelDefinition define_model(const ModelPaths& files, const ModelFlags& flags, const Task* task,
                             const TensorReader* weights, const Tokenizer* tokenizer) {
  const Fields whole = read_config(files.config, flags);
  refuse_fp8(whole);
  const std::optional<Wrapper> wrapper = Wrapper::of(whole);
  ModelDefinition made{whole};
  if (weights != nullptr)
    made.weights = std::make_shared<TensorReader>((wrapper ? text_tensors : unwrapped_tensors)(*weights));
  const Fields stored = wrapper ? unwrap(*wrapper, flags, made) : whole;
  const Fields asked = with_overrides(stored, flags.config_overrides);
  Fields& config = made.config = asked.clone();
  made.quantization = take_quantization(config, files.config);
  build_model(made);
  check_overrides(flags.config_overrides, stored, asked, config, made.notes);
  if (task != nullptr) check_task(*task, made.model, config);
  const HeadInputs head{asked, files, flags, task, weights, tokenizer};
  if (tokenizer == nullptr) return with_task_head(std::move(made), head);

  const std::string before = config.dump();
  special_ids(files, flags, *tokenizer).adopt_for_training(config);
  fit_vocabulary(*tokenizer, flags.config_overrides, made);
  if (config.dump() != before) build_model(made);
  return with_task_head(std::move(made), head);
}

ModelFlags with_vocabulary_of(const StoredAdapter* adapter, ModelFlags flags) {
  const std::optional<int64_t> rows = adapter != nullptr ? adapter->token_rows() : std::nullopt;
  if (rows) flags.config_overrides.emplace_back("vocab_size", std::to_string(*rows));
  return flags;
}

SpecialIds special_ids(const ModelPaths& files, const ModelFlags& flags, const Tokenizer& tokenizer) {
  std::error_code absent;
  const IdSource source = files.config.empty() ? IdSource::kFamily
                          : std::filesystem::equivalent(std::filesystem::absolute(files.config).parent_path(),
                                                        files.tokenizer, absent)
                              ? IdSource::kOwnTokenizer
                              : IdSource::kOtherTokenizer;
  return {tokenizer, source, flags.config_overrides};
}

NewTokens new_tokens(const ModelFlags& flags) {
  return with_tokens_of_format({.pad_token = flags.pad_token,
                                .special_tokens = flags.special_tokens,
                                .tokens = flags.tokens,
                                .eos_token = flags.eos_token},
                               flags.chat_template);
}

}  // namespace strain
