#pragma once

#include "trainer/config/flags.h"
#include "trainer/models/families.h"
#include "trainer/tensors/tensor_reader.h"
#include "trainer/text/tokenizer.h"

namespace strain {

// The model that a configuration and the flags describe.
struct Blueprint {
  Fields config;  // as an export has it
  Model model;
  std::optional<int64_t> stored_tokens;  // the vocabulary's size before the tokenizer made it grow
};

// With no `config_file`, --model_type gives the family's default shape. The weights and the tokenizer have
// their say unless they are null. Refuses a task that is not the model's.
Blueprint make_blueprint(const std::filesystem::path& config_file, const ModelFlags& flags,
                         std::optional<Task> task, const TensorReader* weights, const Tokenizer* tokenizer);

// The tokens that the flags add.
NewTokens new_tokens(const ModelFlags& flags);

}  // namespace strain
