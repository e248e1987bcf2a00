// Turns a model of any family into one whose weights are frozen and whose matrices carry LoRA adapters.
#pragma once

#include <map>
#include <set>
#include <string>

#include "trainer/models/model.h"

namespace strain {

struct LoraChoice {
  struct Size {
    int64_t rank = 0;
    float scale = 1;
  };

  std::function<Size(const std::string& target)> size_of;
  float dropout = 0;
  std::set<std::string> adapted;  // results of target_of()
  std::set<std::string> trained;  // the tensors that train whole, by their own names or by tied_names()
  bool has_language_head = true;  // if it has none, a token table is tied to nothing
};

// Returns the path of the module that holds a tensor: "model.norm" for "model.norm.weight".
std::string module_of(const std::string& tensor_name);

// Returns what an adapter calls a matrix: the path of its module, or its own name if it holds experts.
std::string target_of(const TensorSpec& tensor);

// Returns the names under which other modules share this tensor. Other spellings of a name are left out.
std::vector<std::string> tied_names(const TensorSpec& tensor);

// Afterwards, every tensor that trains has its name in a PEFT file. Returns the base model's tensor for each
// one that was renamed or untied, by its new name. Throws if `trained` would split a stack or a tie that
// strain cannot undo.
std::map<std::string, TensorSpec> add_lora(Model& model, const LoraChoice& choice);

}  // namespace strain
