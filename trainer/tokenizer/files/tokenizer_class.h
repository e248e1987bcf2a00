#pragma once

#include <array>
#include <string_view>

namespace strain::text {

// The settings keys of the special tokens that have a standard role. transformers adds missing tokens in this
// order.
inline constexpr std::array<std::string_view, 7> kRoleKeys{"bos_token", "eos_token", "unk_token", "sep_token",
                                                           "pad_token", "cls_token", "mask_token"};

// Describes one of transformers' tokenizer classes, and the defaults that it uses when a folder's settings do
// not give a value.
struct TokenizerClass {
  std::string_view name;
  std::string_view classes;          // its aliases without "Tokenizer" or "Fast", each between spaces
  std::string_view model_types;      // the model types that default to it, each between spaces
  std::string_view vocabulary_file;  // the file that it reads if there is no tokenizer.json
  std::array<std::string_view, kRoleKeys.size()> roles;
};

// clang-format off
inline constexpr std::array<TokenizerClass, 9> kTokenizerClasses{{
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
  {"XLMRobertaTokenizer", " XLMRoberta ", " xlm-roberta ", "",
   {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"}},
  {"GPTNeoXTokenizer", " GPTNeoX ", " gpt_neox ", "",
   {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>", "", "<|padding|>", "", ""}},
}};
// clang-format on

// This class uses tokenizer.json unchanged. transformers 4 and 5 both accept the name.
inline constexpr const char* kGenericClass = "PreTrainedTokenizerFast";

}  // namespace strain::text
