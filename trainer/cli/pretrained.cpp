#include "trainer/cli/pretrained.h"

#include "runtime/error.h"
#include "trainer/checkpoint/load.h"
#include "trainer/io/file.h"
#include "trainer/models/t5.h"
#include "trainer/models/t5_units.h"

namespace strain {

bool has_own_head(const T5Config& config, const TensorReader& weights) {
  return config.own_head || stored_tensors_differ(weights, t5::kEmbeddingName, t5::kHeadName);
}

Pretrained::Pretrained(ModelPaths where, const ModelFlags& /*flags*/, std::optional<Task> /*task*/,
                       uint64_t seed)
    : files(std::move(where)), tokenizer(files.tokenizer) {
  T5Config config = read_t5_config(files.config);
  if (tokenizer.vocabulary_size() > config.vocab_size) {
    throw Error(
        "{}: the tokenizer has {} tokens, but \"vocab_size\" in {} is {}. Use the model's own tokenizer.",
        files.tokenizer.string(), tokenizer.vocabulary_size(), files.config.string(), config.vocab_size);
  }
  std::shared_ptr<const TensorReader> reader;
  if (files.weights) {
    reader = std::make_shared<const TensorReader>(*files.weights);
    config.own_head = has_own_head(config, *reader);
  }
  model = make_t5(config);
  weights = reader ? stored_weights(reader, model.units, model.unused_tensors) : random_weights(seed);
  exported_config = exported_json(config);
}

std::map<std::string, std::string> Pretrained::companions() const {
  std::map<std::string, std::string> all{{"config.json", exported_config}};
  std::vector<std::filesystem::path> copied = tokenizer.files();
  if (const auto file = generation_config()) copied.push_back(*file);
  for (const auto& file : copied) all[file.filename()] = read_bytes(file, "a file of the model");
  return all;
}

std::optional<std::filesystem::path> Pretrained::generation_config() const {
  const std::filesystem::path file =
      files.weights.value_or(files.config.parent_path()) / "generation_config.json";
  return std::filesystem::exists(file) ? std::optional(file) : std::nullopt;
}

}  // namespace strain
