// The models that strain implements.
#pragma once

#include "trainer/models/fields.h"
#include "trainer/models/model.h"

namespace strain {

// Whether the stored weights have both tensors, with different values.
using StoredDiffer = std::function<bool(const std::string&, const std::string&)>;

// Picks the family by "model_type", or refuses it. Leaves in `fields` the configuration of an export.
Model make_model(Fields& fields, const StoredDiffer& differ);

// Each has a file of its own.
Model make_bert(const Fields& fields);
Model make_gpt2(const Fields& fields);   // and BTLM
Model make_llama(const Fields& fields);  // and Mistral, Qwen2 and Qwen3

}  // namespace strain
