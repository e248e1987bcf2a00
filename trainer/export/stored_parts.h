// Finds a model's tensors among those of its folder, by their names alone.
#pragma once

#include <map>

#include "trainer/formats/joined_tensor.h"

namespace strain {

using TensorsByName = std::map<std::string, JoinedTensor>;

// The stored tensors that hold one tensor of a model. There are several if the experts are stored apart. They
// then have one shape, and their elements, one tensor after the other, are those of the whole.
struct StoredParts {
  std::vector<JoinedTensor*> parts;  // empty if the tensor is not stored
  std::vector<int64_t> shape;        // of the whole
};

// `name` is the tensor's name in transformers' model.
StoredParts find_stored(TensorsByName& tensors, const std::string& name);

}  // namespace strain
