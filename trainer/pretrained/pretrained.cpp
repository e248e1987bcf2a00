#include "trainer/pretrained/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "trainer/chat/chat.h"
#include "trainer/io/file.h"
#include "trainer/io/links.h"
#include "trainer/pretrained/definition.h"
#include "trainer/pretrained/task_head.h"
#include "trainer/pretrained/weights.h"
#include "trainer/report/console.h"
#include "trainer/tasks/task.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

// Returns the folder of the files that go with the configuration. It is empty with --model_type.
fs::path home_of(const ModelPaths& files) {
  if (files.adapter && fs::exists(*files.adapter / kTrainedConfigFile)) return *files.adapter;
  return files.weights.value_or(files.config.empty() ? "" : fs::absolute(files.config).parent_path());
}

bool has_file(const fs::path& home, const char* name) { return !home.empty() && fs::exists(home / name); }

}  // namespace

std::optional<Fields> generation_config(const fs::path& home) {
  if (!has_file(home, kGenerationConfig)) return std::nullopt;
  require_inside(home, kGenerationConfig);
  return Fields::read(home / kGenerationConfig, "the generation configuration");
}

Pretrained::Pretrained(ModelPaths where, const ModelFlags& flags, const Task* task, uint64_t seed)
    : files(std::move(where)),
      tokenizer(files.tokenizer, new_tokens(flags)),
      special_ids_(special_ids(files, flags, tokenizer)),
      chat_template_(flags.chat_template),
      learns_chat_((task != nullptr && task->traits.renders_chat) || !chat_template_.empty()) {
  const auto reader = files.weights ? std::make_shared<const TensorReader>(*files.weights) : nullptr;
  const auto stored = files.adapter ? std::make_shared<const StoredAdapter>(*files.adapter) : nullptr;
  if (reader && (stored || flags.adapter.use_peft)) base_digest = base_model_digest(*reader);
  if (stored) stored->check_base(base_digest, files.weights.value());

  ModelDefinition definition =
      define_model(files, with_vocabulary_of(stored.get(), flags), task, reader.get(), &tokenizer);
  config = definition.config;
  model = std::move(definition.model);
  notes = std::move(definition.notes);
  const bool has_own_tokens = stored && stored->token_rows();
  const BaseModel base = open_weights(
      reader, has_own_tokens ? fewer_stored_tokens(*reader, model.units) : definition.stored_tokens, seed);
  if (reader && definition.stored_tokens) {
    notes.push_back(fmt::format(
        "the tokenizer has {} tokens, so the embedding grows from {}; new rows are the mean of the old",
        model.dimensions.vocabulary, *definition.stored_tokens));
  }
  if (stored || flags.adapter.use_peft) apply_adapter(stored, base, flags.adapter, seed);
  std::ranges::move(quantize_layers(model, flags, definition.quantization, reader.get()),
                    std::back_inserter(notes));
}

BaseModel Pretrained::open_weights(std::shared_ptr<const TensorReader> reader,
                                   std::optional<int64_t> stored_tokens, uint64_t seed) {
  BaseModel base;
  if (!reader) {
    weights = random_weights(seed);
    return base;
  }
  StoredWeights stored =
      stored_weights(std::move(reader), model.units, {model.unused_tensors, stored_tokens, seed});
  weights = std::move(stored.source);
  // With an adapter, what the base model lacks is no news: the adapter supplies it.
  if (files.adapter && !stored.absent.empty()) stored.notes.pop_back();
  notes.insert(notes.end(), stored.notes.begin(), stored.notes.end());
  base.absent = std::move(stored.absent);
  base.has_grown = stored_tokens.has_value();
  return base;
}

void Pretrained::apply_adapter(std::shared_ptr<const StoredAdapter> stored, const BaseModel& base,
                               const AdapterFlags& flags, uint64_t seed) {
  for (const std::string& name : base.absent) {
    if (!stored || stored->whole_tensors().contains(name)) continue;
    notes.push_back(
        fmt::format("neither the adapter nor its base model has {}, so it starts as in a new model", name));
  }
  if (flags.merges) {
    weights = merged_weights(model, std::move(weights), std::move(stored));
    notes.emplace_back(
        "the adapter is merged into its base model, and all weights train; --use_peft would train only the "
        "adapter");
    return;
  }
  adapter = attach_adapter(model, base, flags, std::move(stored));
  adapter->config.base_model = files.weights_name;
  adapter->config.revision = files.weights_commit;
  weights = adapter->weights(std::move(weights), seed);
  notes.insert(notes.end(), adapter->notes.begin(), adapter->notes.end());
  if (!files.weights)
    notes.emplace_back(
        "the frozen weights are random and are not saved, so the adapter will have no base model");
}

std::map<std::string, std::string> Pretrained::model_assets() const {
  Fields exported = config.clone();
  special_ids_.adopt_for_export(exported, /*is_generation_config=*/false);
  if (model.fixed_pad_token) exported.set("pad_token_id", std::to_string(*model.fixed_pad_token));
  record_quantization(model, exported);
  std::map<std::string, std::string> all{{adapter ? kTrainedConfigFile : "config.json", exported.dump()}};
  if (adapter)
    all[kAdapterConfigFile] = adapter_config_text(adapter->config, config.texts("architectures").at(0));
  if (adapter && files.weights) all[kBaseModelFile] = base_model_text(base_digest);
  std::optional<ChatFormat> chat;
  if (learns_chat_) chat.emplace(tokenizer, chat_template_);
  for (auto& [name, bytes] :
       tokenizer.exported_files(chat ? chat->exported_template() : "", config.text("model_type", "")))
    all[name] = std::move(bytes);
  const fs::path home = home_of(files);
  const auto copy = [&](const fs::path& file) {
    require_inside(home, file.filename());
    all[file.filename()] = read_bytes(file, "a file of the model");
  };
  const std::vector<int32_t> turn_ends = chat ? chat->end_of_turn_ids() : std::vector<int32_t>();
  if (has_file(home, kGenerationConfig) || !turn_ends.empty())
    all[kGenerationConfig] = exported_generation_config(exported, turn_ends).dump();
  adapt_classifier_assets(model, tokenizer, all);
  // transformers needs the Python files that "auto_map" names. strain copies them, and never runs them.
  if (!config.has("auto_map") || home.empty()) return all;
  for (const fs::directory_entry& entry : fs::directory_iterator(home)) {
    if (entry.path().extension() == ".py" && entry.is_regular_file()) copy(entry.path());
  }
  return all;
}

// A model that has learned a chat format must stop at the end of its turn.
Fields Pretrained::exported_generation_config(const Fields& exported_config,
                                              std::span<const int32_t> turn_ends) const {
  Fields generation = generation_config(home_of(files)).value_or(Fields(config.origin()));
  if (!generation.has("eos_token_id")) generation.set("eos_token_id", exported_config.shown("eos_token_id"));
  special_ids_.adopt_for_export(generation, /*is_generation_config=*/true);
  std::vector<int32_t> ends = generation.ids("eos_token_id", INT32_MAX);
  for (const int32_t end : turn_ends) {
    if (std::ranges::count(ends, end) > 0) continue;
    ends.push_back(end);
    generation.set("eos_token_id", fmt::format("{}", ends));
  }
  return generation;
}

Decoding Pretrained::decoding(const DecodingChoices& choices) const {
  std::optional<Fields> generation = generation_config(home_of(files));
  Fields settings = config.clone();
  special_ids_.adopt_for_export(settings, /*is_generation_config=*/false);
  if (generation) special_ids_.adopt_for_export(*generation, /*is_generation_config=*/true);
  return resolve_decoding(choices, settings, generation ? &*generation : nullptr,
                          model.dimensions.vocabulary);
}

std::unique_ptr<const Pretrained> open_pretrained(Job& job, const ModelFlags& flags, const Task* task,
                                                  uint64_t seed, Commits& commits) {
  const ModelPaths paths = locate_model(job, flags, commits);
  auto pretrained =
      job.make_together([&] { return std::make_unique<const Pretrained>(paths, flags, task, seed); });
  Console(job).notes(pretrained->notes);
  return pretrained;
}

}  // namespace strain
