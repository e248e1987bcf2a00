#pragma once

#include <memory>

#include "trainer/cli/locate.h"
#include "trainer/models/model.h"
#include "trainer/models/t5_config.h"
#include "trainer/tensors/safetensors.h"
#include "trainer/text/tokenizer.h"

namespace strain {

// transformers 5 writes "tie_word_embeddings": true for every T5, so the weights have a say as well.
bool has_own_head(const T5Config& config, const TensorReader& weights);

// A model's files, opened and checked against each other. No weights are loaded yet.
struct Pretrained {
  // `seed` is for the weights of a new model.
  Pretrained(ModelPaths where, const ModelFlags& flags, std::optional<Task> task, uint64_t seed);

  // The files that make the trained weights a Hugging Face folder, by name: config.json, the tokenizer's and
  // the like. Those of the model are read now, so call it once and early.
  std::map<std::string, std::string> companions() const;

  // Where the model has one.
  std::optional<std::filesystem::path> generation_config() const;

  ModelPaths files;
  Tokenizer tokenizer;
  Model model;
  WeightSource weights;
  std::string exported_config;     // the text of config.json for the trained model
  std::vector<std::string> notes;  // for the user
};

}  // namespace strain
