// The tensors of a folder that hold one tensor of a model. They differ from it if transformers renames or
// stacks them as it loads, as it does with the experts of Mixtral and Qwen.
#pragma once

#include <functional>

#include "trainer/formats/safetensors.h"
#include "trainer/models/spec.h"

namespace strain {

// Stored tensors of one shape. Their elements, one tensor after the other, are those of the model's tensor.
struct StoredForm {
  std::vector<std::string> names;
  std::vector<int64_t> shape;

  // Calls read(name, first, values) for each stored tensor that has some of the elements from `first` on.
  void read_parts(int64_t first, std::span<float> values,
                  const std::function<void(const std::string&, int64_t, std::span<float>)>& read) const;
};

// Returns the form in which strain writes the tensor, which is the one that its family is published in.
StoredForm saved_form(const TensorSpec& tensor);

// Appends the tensors of saved_form() to the list for a file's header.
void add_saved_shapes(const TensorSpec& tensor, std::vector<TensorShape>& shapes);

// Returns the forms whose first tensor is stored, among all that a folder may have. Those with the tensor's
// own name come before those with an alias.
std::vector<StoredForm> stored_forms(const TensorSpec& tensor,
                                     const std::function<bool(const std::string&)>& is_stored);

}  // namespace strain
