#include "trainer/models/families.h"

#include <algorithm>
#include <variant>

#include "runtime/error.h"

namespace strain {

// These are defined in families/.
Model make_t5(Fields& fields, const StoredDiffer& differ);
Model make_bert(Fields& fields);
Model make_modernbert(Fields& fields);
Model make_roberta(Fields& fields);
Model make_xlm_roberta(Fields& fields);
Model make_gpt2(Fields& fields);
Model make_gemma(Fields& fields);
Model make_gemma2(Fields& fields);
Model make_gemma3(Fields& fields);
Model make_gemma4(Fields& fields);
Model make_gpt_oss(Fields& fields);
Model make_granite(Fields& fields);
Model make_llama(Fields& fields);
Model make_ministral3(Fields& fields);
Model make_mistral(Fields& fields);
Model make_mixtral(Fields& fields);
Model make_olmo2(Fields& fields);
Model make_olmo3(Fields& fields);
Model make_phi3(Fields& fields);
Model make_qwen2(Fields& fields);
Model make_qwen3(Fields& fields);
Model make_qwen3_5(Fields& fields);
Model make_qwen3_5_moe(Fields& fields);
Model make_qwen3_moe(Fields& fields);
Model make_smollm3(Fields& fields);

namespace {

struct Family {
  std::string_view model_type;
  std::variant<Model (*)(Fields&), Model (*)(Fields&, const StoredDiffer&)> make;
  // These are transformers' classes. The second is empty if it has no sequence classifier for the family.
  std::string_view architecture, classifier_architecture;
  std::vector<std::string> lora_targets{"q_proj", "v_proj"};
};

const std::vector<Family> kFamilies{
    {"t5", make_t5, "T5ForConditionalGeneration", "", {"q", "v"}},
    {"bert", make_bert, "BertForMaskedLM", "BertForSequenceClassification", {"query", "value"}},
    {"modernbert", make_modernbert, "ModernBertForMaskedLM", "ModernBertForSequenceClassification", {"Wqkv"}},
    {"roberta", make_roberta, "RobertaForMaskedLM", "RobertaForSequenceClassification", {"query", "value"}},
    {"xlm-roberta",
     make_xlm_roberta,
     "XLMRobertaForMaskedLM",
     "XLMRobertaForSequenceClassification",
     {"query", "value"}},
    {"gpt2", make_gpt2, "GPT2LMHeadModel", "GPT2ForSequenceClassification", {"c_attn"}},
    {"btlm", make_gpt2, "BTLMLMHeadModel", "BTLMForSequenceClassification", {"c_attn", "c_proj"}},
    {"gemma", make_gemma, "GemmaForCausalLM", "GemmaForSequenceClassification"},
    {"gemma2", make_gemma2, "Gemma2ForCausalLM", "Gemma2ForSequenceClassification"},
    {"gemma3_text", make_gemma3, "Gemma3ForCausalLM", "Gemma3TextForSequenceClassification"},
    {"gemma4_text", make_gemma4, "Gemma4ForCausalLM", ""},
    {"gpt_oss", make_gpt_oss, "GptOssForCausalLM", "GptOssForSequenceClassification"},
    {"granite", make_granite, "GraniteForCausalLM", ""},
    {"llama", make_llama, "LlamaForCausalLM", "LlamaForSequenceClassification"},
    {"ministral", make_mistral, "MinistralForCausalLM", "MinistralForSequenceClassification"},
    {"ministral3", make_ministral3, "Ministral3ForCausalLM", "Ministral3ForSequenceClassification"},
    {"mistral", make_mistral, "MistralForCausalLM", "MistralForSequenceClassification"},
    {"mixtral", make_mixtral, "MixtralForCausalLM", "MixtralForSequenceClassification"},
    {"olmo2", make_olmo2, "Olmo2ForCausalLM", "Olmo2ForSequenceClassification"},
    {"olmo3", make_olmo3, "Olmo3ForCausalLM", "Olmo3ForSequenceClassification"},
    {"phi3", make_phi3, "Phi3ForCausalLM", "Phi3ForSequenceClassification", {"qkv_proj"}},
    {"qwen2", make_qwen2, "Qwen2ForCausalLM", "Qwen2ForSequenceClassification"},
    {"qwen3", make_qwen3, "Qwen3ForCausalLM", "Qwen3ForSequenceClassification"},
    {"qwen3_5_moe_text", make_qwen3_5_moe, "Qwen3_5MoeForCausalLM", ""},
    {"qwen3_5_text", make_qwen3_5, "Qwen3_5ForCausalLM", "Qwen3_5TextForSequenceClassification"},
    {"qwen3_moe", make_qwen3_moe, "Qwen3MoeForCausalLM", "Qwen3MoeForSequenceClassification"},
    {"smollm3", make_smollm3, "SmolLM3ForCausalLM", "SmolLM3ForSequenceClassification"},
};

const Family& family_of(const Fields& fields) {
  const auto found = std::ranges::find(kFamilies, fields.text("model_type", ""), &Family::model_type);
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
  Model model =
      family.make.index() == 0 ? std::get<0>(family.make)(fields) : std::get<1>(family.make)(fields, differ);
  model.classifier_architecture = family.classifier_architecture;
  model.lora_targets = family.lora_targets;
  fields.set("architectures", fmt::format("[\"{}\"]", family.architecture));
  fields.set("dtype", "float32");
  if (fields.has("torch_dtype")) fields.set("torch_dtype", "float32");
  return model;
}

}  // namespace strain
