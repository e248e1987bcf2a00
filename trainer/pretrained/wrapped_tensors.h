// The names of a multimodal wrapper's tensors. A family calls a tensor model.norm.weight. In a wrapper, its
// path among transformers' modules is model.language_model.norm.weight, which is the name that PEFT uses.
// Folders of Gemma 3 and Mistral 3 mostly store it under an older name, language_model.model.norm.weight.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trainer/formats/tensor_reader.h"
#include "trainer/models/spec.h"

namespace strain {

inline constexpr std::string_view kTextModelPath = "model.language_model.";

// Each of these returns the tensor's path in the wrapper.
std::string path_in_wrapper(std::string_view name_in_family);
std::string path_of_stored(std::string_view stored_name);

// Returns whether the tensor with this path or stored name belongs to the text model or to its head.
bool is_text_tensor(std::string_view name);

// Returns the text model's tensors, under their paths.
TensorReader text_tensors(const TensorReader& stored);

// Gives a family's tensors their paths in the wrapper.
void name_as_in_wrapper(std::vector<UnitSpec>& units);

// If the folder has the older names, this gives those to the units' tensors, so that a trained model is saved
// as the folder was. `weights` then takes them too.
void name_as_stored(const TensorReader& stored, std::vector<UnitSpec>& units, WeightSource& weights);

}  // namespace strain
