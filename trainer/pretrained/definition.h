#pragma once

#include "trainer/formats/tensor_reader.h"
#include "trainer/models/families.h"
#include "trainer/pretrained/locate.h"
#include "trainer/pretrained/special_ids.h"

namespace strain {

class Task;

// The model that a configuration and the flags describe.
struct ModelDefinition {
  Fields config;  // as the model trains
  Model model;
  std::optional<int64_t> stored_tokens;  // the vocabulary's size before the tokenizer made it grow
  std::vector<std::string> notes;        // for the user
};

// With no configuration file, --model_type gives the family's default shape. The weights and the tokenizer
// have their say unless they are null. Refuses a task that is not the model's.
ModelDefinition define_model(const ModelPaths& files, const ModelFlags& flags, const Task* task,
                             const TensorReader* weights, const Tokenizer* tokenizer);

SpecialIds special_ids(const ModelPaths& files, const ModelFlags& flags, const Tokenizer& tokenizer);

// The tokens that the flags add.
NewTokens new_tokens(const ModelFlags& flags);

}  // namespace strain
