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

}  // namespace strain
