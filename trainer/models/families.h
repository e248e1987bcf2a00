// The models that strain implements.
#pragma once

#include "trainer/models/fields.h"
#include "trainer/models/model.h"

namespace strain {

// Returns whether the stored weights have both tensors, and their values differ.
using StoredDiffer = std::function<bool(const std::string&, const std::string&)>;

// Builds the family that "model_type" names, or throws. It also changes `fields` into the configuration that
// an exported model must have.
Model make_model(Fields& fields, const StoredDiffer& differ);

// Each family has a file of its own in families/.
Model make_t5(Fields& fields, const StoredDiffer& differ);
Model make_bert(Fields& fields, const StoredDiffer& differ);
Model make_gpt2(Fields& fields, const StoredDiffer& differ);   // also BTLM
Model make_llama(Fields& fields, const StoredDiffer& differ);  // also Mistral, Qwen2 and Qwen3

}  // namespace strain
