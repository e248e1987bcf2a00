#include "trainer/export/stored_parts.h"

#include <fmt/core.h>

#include "trainer/formats/peft.h"

namespace strain {
namespace {

// The folder of a bare model lacks the first part of each name. BERT's has older names for its norms, and
// Mixtral's for its feed-forward layers.
JoinedTensor* find_spelling(TensorsByName& tensors, const std::string& name) {
  std::vector<std::string> spellings{
      name, name.substr(0, name.rfind('.')) + (name.ends_with(".bias") ? ".beta" : ".gamma")};
  if (const size_t at = name.rfind(".mlp."); at != name.npos)
    spellings.push_back(std::string(name).replace(at + 1, 3, "block_sparse_moe"));
  for (const std::string& spelling : spellings) {
    for (const std::string& key : {spelling, spelling.substr(spelling.find('.') + 1)}) {
      if (const auto found = tensors.find(key); found != tensors.end()) return &found->second;
    }
  }
  return nullptr;
}

// Takes the experts of `module` from number 0 on, for as long as they have these matrices.
StoredParts find_experts(TensorsByName& tensors, std::string_view module,
                         const std::vector<const char*>& matrices) {
  StoredParts found;
  for (int64_t expert = 0;; ++expert) {
    for (const char* matrix : matrices) {
      JoinedTensor* part = find_spelling(tensors, fmt::format("{}.{}.{}.weight", module, expert, matrix));
      if (part == nullptr) return found.parts.size() % matrices.size() == 0 ? found : StoredParts();
      if (part->shape.size() != 2 || (!found.parts.empty() && part->shape != found.parts[0]->shape))
        return {};
      found.parts.push_back(part);
      found.shape = {expert + 1, std::ssize(matrices) * part->shape[0], part->shape[1]};
    }
  }
}

}  // namespace

StoredParts find_stored(TensorsByName& tensors, const std::string& name) {
  if (JoinedTensor* whole = find_spelling(tensors, name)) return {{whole}, whole->shape};
  if (!names_experts(name)) return {};
  using Matrices = std::vector<const char*>;
  const bool is_down = name.ends_with(kExpertsDown);
  const std::string module = name.substr(0, name.rfind('.'));
  StoredParts qwen =
      find_experts(tensors, module, is_down ? Matrices{"down_proj"} : Matrices{"gate_proj", "up_proj"});
  if (!qwen.parts.empty()) return qwen;
  return find_experts(tensors, module, is_down ? Matrices{"w2"} : Matrices{"w1", "w3"});
}

}  // namespace strain
