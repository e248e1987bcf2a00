#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// A folder's tokenizer is the first of these that it has, and any of the settings files beside it.
inline constexpr std::array kVocabularyFiles{"tokenizer.json", "spiece.model", "tokenizer.model", "vocab.txt",
                                             "vocab.json"};
inline constexpr std::array kTokenizerSettingsFiles{"tokenizer_config.json", "special_tokens_map.json",
                                                    "added_tokens.json", "merges.txt", "chat_template.jinja"};

// The subfolder that holds a tokenizer's other chat templates, each as NAME.jinja. Exports do not have it.
inline constexpr const char* kNamedTemplatesFolder = "additional_chat_templates";

// An export has this file where the model's type would make AutoTokenizer load the wrong class.
inline constexpr const char* kTokenizerClassFile = "strain_tokenizer_class.py";

// Every name that can belong to a tokenizer.
inline constexpr auto kTokenizerFiles = [] {
  std::array<const char*, kVocabularyFiles.size() + kTokenizerSettingsFiles.size() + 1> all{};
  size_t count = 0;
  for (const char* name : kVocabularyFiles) all[count++] = name;
  for (const char* name : kTokenizerSettingsFiles) all[count++] = name;
  all[count] = kTokenizerClassFile;
  return all;
}();

// Tokens to add to a folder's own. One that the vocabulary has keeps its id; the others are numbered on from
// its end, in the order of these fields.
struct NewTokens {
  std::string pad_token;             // if not empty, it becomes the pad token
  bool fills_missing_roles = false;  // as safe-rlhf does: <pad>, </s>, <s> and <unk> for roles that have none
  std::vector<std::string> special_tokens;
  std::vector<std::string> tokens;
};

// The ids of the tokens that have a role.
struct TokenRoles {
  std::optional<int32_t> bos, eos, unk, sep, pad, cls, mask;
};

struct Encoding {
  std::vector<int32_t> ids;
  bool was_cut = false;
};

// Where a place in a text falls among its tokens. The two differ if one token spans the place.
struct TokenBoundary {
  int64_t ended = 0;    // the tokens that end at or before it
  int64_t started = 0;  // the tokens that start before it
  int64_t alone = 0;    // the tokens that the text up to it has when it is encoded alone
};

struct ExportedFile {
  std::string name;
  std::string bytes;
};

// The tokenizer of a Hugging Face folder. Its ids are those of transformers' AutoTokenizer, with the
// exceptions in docs/tokenizers.md. Thread-safe.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& folder, const NewTokens& new_tokens = {});
  ~Tokenizer();

  // With special tokens added. Text is cut at the end so that all fit in `max_tokens`.
  std::vector<int32_t> encode(std::string_view text, std::optional<int64_t> max_tokens = {}) const;

  // The same, and whether anything was cut.
  Encoding encode_within(std::string_view text, int64_t max_tokens) const;

  // With no special tokens added. Those that the text spells out are still found.
  std::vector<int32_t> encode_bare(std::string_view text) const;

  // The same, and a boundary for each of `places`, which are byte offsets between characters.
  std::vector<int32_t> encode_bare(std::string_view text, std::span<const size_t> offsets,
                                   std::vector<TokenBoundary>& boundaries) const;

  // What encode() puts before and after a text: [CLS] and [SEP], say.
  const std::vector<int32_t>& ids_before() const;
  const std::vector<int32_t>& ids_after() const;

  // Without special tokens.
  std::string decode(std::span<const int32_t> ids) const;

  // With special tokens.
  std::string decode_all(std::span<const int32_t> ids) const;

  // As transformers decodes: the same, less the spaces before punctuation if the folder's settings say so.
  std::string readable(std::span<const int32_t> ids) const;

  // The highest id plus one, with and without the new tokens.
  int64_t vocabulary_size() const;
  int64_t folder_vocabulary_size() const;

  // The id that stands for text which the vocabulary cannot spell. Byte-level vocabularies have none.
  std::optional<int32_t> unknown_id() const;

  const TokenRoles& roles() const;
  bool is_special(int32_t id) const;
  std::optional<int32_t> id_of(std::string_view token) const;

  // As the vocabulary spells it. Empty for an id that it lacks.
  std::string_view token(int32_t id) const;

  // None where the folder sets no limit.
  std::optional<int64_t> model_max_length() const;

  // The folder's Jinja text, or nothing. Where it has several named templates, a conversation with tools gets
  // "tool_use" if that exists, and any other gets "default".
  const std::string& chat_template(bool with_tools = false) const;

  // The special tokens that transformers passes to a chat template, such as "bos_token" and "image_token".
  std::map<std::string, std::string> named_special_tokens() const;

  // A digest that changes with anything that affects ids or roles. An export has the same.
  const std::string& fingerprint() const;

  // What a folder must hold for transformers to load this tokenizer, new tokens included. It should hold no
  // other of kTokenizerFiles. A `chat_template` that is not empty replaces all of the folder's.
  // `model_type` is that of the config.json which the files will lie beside; by default, the folder's own.
  std::vector<ExportedFile> exported_files(std::string_view chat_template = "",
                                           std::string_view model_type = "") const;

  // The folder's files that make up the tokenizer.
  const std::vector<std::filesystem::path>& files() const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace strain
