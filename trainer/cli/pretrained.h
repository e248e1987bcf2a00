#pragma once

#include <memory>

#include "trainer/cli/locate.h"
#include "trainer/models/model.h"
#include "trainer/text/tokenizer.h"

namespace strain {

// A model's files, opened and checked against each other. No weights are loaded yet.
struct Pretrained {
  // `seed` is for the weights of a new model.
  Pretrained(ModelPaths where, uint64_t seed);

  // Where the model has one.
  std::optional<std::filesystem::path> generation_config() const;

  ModelPaths files;
  Tokenizer tokenizer;
  Model model;
  WeightSource weights;
  std::string exported_config;  // the text of config.json for the trained model
};

}  // namespace strain
