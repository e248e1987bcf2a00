// Gives a model the head that its task needs.
#pragma once

#include <map>
#include <string>

#include "trainer/pretrained/definition.h"

namespace strain {

// What define_model() knows besides the definition itself. The pointers may be null.
struct HeadInputs {
  const Fields& asked;  // the configuration before the model was built from it
  const ModelPaths& files;
  const ModelFlags& flags;
  const Task* task;
  const TensorReader* weights;
  const Tokenizer* tokenizer;
};

// If the task classifies, this replaces the language-model head, and makes the configuration that of
// AutoModelForSequenceClassification. For any other task it refuses weights that are a classifier's.
ModelDefinition with_task_head(ModelDefinition made, const HeadInputs& inputs);

// Changes an exported model's files for a classifier. transformers finds the end of a text in a padded batch
// by the pad token, so the configuration and the tokenizer must both have the one that training went by.
void adapt_classifier_assets(const Model& model, const Tokenizer& tokenizer, Fields& config,
                             std::map<std::string, std::string>& assets);

}  // namespace strain
