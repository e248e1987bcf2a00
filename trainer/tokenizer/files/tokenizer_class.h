#pragma once

#include <array>
#include <string_view>

namespace strain::text {

// The keys of the tokens that have a role, in the order in which transformers adds those that are missing.
inline constexpr std::array<std::string_view, 7> kRoleKeys{"bos_token", "eos_token", "unk_token", "sep_token",
                                                           "pad_token", "cls_token", "mask_token"};

// One of transformers' tokenizer classes: what it assumes where a folder's settings are silent.
struct TokenizerClass {
  std::string_view name;
  std::string_view classes;          // its names in settings, less "Tokenizer" and "Fast", between spaces
  std::string_view model_types;      // between spaces
  std::string_view vocabulary_file;  // what it reads where there is no tokenizer.json
  std::array<std::string_view, kRoleKeys.size()> roles;
};

// clang-format off
inline constexpr std::array<TokenizerClass, 8> kTokenizerClasses{{
  {"LlamaTokenizer", " Llama ", "", "tokenizer.model", {"<s>", "</s>", "<unk>", "", "", "", ""}},
  {"CodeLlamaTokenizer", " CodeLlama ", "", "", {"<s>", "</s>", "<unk>", "", "", "", ""}},
  {"T5Tokenizer", " T5 MT5 ", " t5 mt5 ", "spiece.model", {"", "</s>", "<unk>", "", "<pad>", "", ""}},
  {"BertTokenizer", " Bert DistilBert Electra ", " bert distilbert electra ", "vocab.txt",
   {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"}},
  {"GPT2Tokenizer", " GPT2 ", " gpt2 gpt_neo opt btlm ", "vocab.json",
   {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>", "", "", "", ""}},
  {"Qwen2Tokenizer", " Qwen2 ", " qwen2 qwen3 qwen3_moe ", "vocab.json",
   {"", "<|endoftext|>", "<|endoftext|>", "", "<|endoftext|>", "", ""}},
  {"RobertaTokenizer", " Roberta Bart ", " roberta bart ", "vocab.json",
   {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"}},
  {"GPTNeoXTokenizer", " GPTNeoX ", " gpt_neox ", "",
   {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>", "", "<|padding|>", "", ""}},
}};
// clang-format on

// The class that takes tokenizer.json as it is. transformers 4 and 5 both know it by this name.
inline constexpr const char* kGenericClass = "PreTrainedTokenizerFast";

}  // namespace strain::text
