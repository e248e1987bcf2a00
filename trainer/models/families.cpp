#include "trainer/models/families.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"

namespace strain {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view architecture;  // transformers' class
  Model (*make)(Fields&, const StoredDiffer&);
};

constexpr std::array kFamilies = std::to_array<Family>({
    {"t5", "T5ForConditionalGeneration", make_t5},
    {"bert", "BertForMaskedLM", make_bert},
    {"gpt2", "GPT2LMHeadModel", make_gpt2},
    {"btlm", "BTLMLMHeadModel", make_gpt2},
    {"llama", "LlamaForCausalLM", make_llama},
    {"mistral", "MistralForCausalLM", make_llama},
    {"qwen2", "Qwen2ForCausalLM", make_llama},
    {"qwen3", "Qwen3ForCausalLM", make_llama},
});

const Family& family_of(const Fields& fields) {
  const auto* found = std::ranges::find(kFamilies, fields.text("model_type", ""), &Family::model_type);
  if (found != kFamilies.end()) return *found;
  std::string known;
  for (const Family& family : kFamilies)
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  throw Error(
      "{}: \"model_type\" is {:.100}, and strain implements {}. Train other models with their own Python "
      "under srun --deepspeed.",
      fields.origin(), fields.shown("model_type"), known);
}

}  // namespace

Model make_model(Fields& fields, const StoredDiffer& differ) {
  const Family& family = family_of(fields);
  fields.require("pruned_heads", "{}");
  fields.require("add_cross_attention", "false");
  Model model = family.make(fields, differ);
  fields.set("architectures", fmt::format("[\"{}\"]", family.architecture));
  fields.set("dtype", "float32");
  if (fields.has("torch_dtype")) fields.set("torch_dtype", "float32");
  return model;
}

}  // namespace strain
