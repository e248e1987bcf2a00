#pragma once

#include "trainer/formats/tensor_reader.h"
#include "trainer/models/families.h"
#include "trainer/pretrained/locate.h"
#include "trainer/pretrained/quantization.h"
#include "trainer/pretrained/special_ids.h"
#include "trainer/pretrained/wrapper.h"

namespace strain {

class StoredAdapter;
class Task;

// The model that a configuration and the flags describe.
struct ModelDefinition {
  Fields config;  // the configuration that the model trains with
  Model model;
  std::optional<int64_t> stored_tokens;  // the vocabulary's size before the tokenizer made it grow
  std::vector<std::string> notes;        // for the user
  std::optional<RecordedQuantization> quantization;
  // If this is set, `config` is its text model's, and the model's tensors have their paths in the wrapper.
  std::optional<Wrapper> wrapper;
  std::shared_ptr<const TensorReader> weights;  // the stored tensors that are the model's, or null

  std::string model_type() const { return wrapper ? wrapper->model_type() : config.text("model_type", ""); }
};

// Builds the model, and refuses a task that it cannot learn. With no configuration file, --model_type gives
// the family's default shape. The weights decide whether the head is tied, and the tokenizer may enlarge the
// vocabulary. Of a multimodal wrapper it builds the text model. The task, the weights and the tokenizer may
// each be null.
ModelDefinition define_model(const ModelPaths& files, const ModelFlags& flags, const Task* task,
                             const TensorReader* weights, const Tokenizer* tokenizer);

// Returns the flags for define_model(). An adapter with an embedding of its own decides the vocabulary's
// size.
ModelFlags with_vocabulary_of(const StoredAdapter* adapter, ModelFlags flags);

SpecialIds special_ids(const ModelPaths& files, const ModelFlags& flags, const Tokenizer& tokenizer);

// Returns the tokens that the flags add to the tokenizer.
NewTokens new_tokens(const ModelFlags& flags);

}  // namespace strain
