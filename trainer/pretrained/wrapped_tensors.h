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

// If transformers loads only the text model of a Qwen3.5, it saves that with the wrapper's paths as its
// names. This returns the family's name for a tensor of such a folder, and any other name unchanged.
std::string name_in_family(std::string_view stored_name);

// Returns whether the tensor with this path or stored name belongs to the text model or to its head.
bool is_text_tensor(std::string_view name);

// These return the text model's tensors: those of a wrapper under their paths, and those of a model that is
// not wrapped under the family's names.
TensorReader text_tensors(const TensorReader& stored);
TensorReader unwrapped_tensors(const TensorReader& stored);

// Gives a family's tensors their paths in the wrapper.
void name_as_in_wrapper(std::vector<UnitSpec>& units);

// Makes the units' tensors be saved as the folder has them: with the older names if it has those, and with
// its layout of the experts. `weights` then takes those names too.
void name_as_stored(const TensorReader& stored, std::vector<UnitSpec>& units, WeightSource& weights);

}  // namespace strain
