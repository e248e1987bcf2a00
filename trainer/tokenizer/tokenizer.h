// The public interface of the tokenizer, which turns text into token ids and back. The subfolders hold its
// parts: files/ reads and writes a Hugging Face folder, pipeline/ has the stages that a text passes through,
// and models/ has BPE, WordPiece and Unigram. Throughout, `tokenizers` means Hugging Face's Rust library,
// whose results strain reproduces.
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

// A tokenizer is read from the first of these vocabulary files that its folder has, together with any of the
// settings files below.
inline constexpr std::array kVocabularyFiles{"tokenizer.json", "spiece.model", "tokenizer.model", "vocab.txt",
                                             "vocab.json"};
inline constexpr std::array kTokenizerSettingsFiles{"tokenizer_config.json", "special_tokens_map.json",
                                                    "added_tokens.json", "merges.txt", "chat_template.jinja"};

// This subfolder holds a tokenizer's additional chat templates, each as NAME.jinja. Exports never have it.
inline constexpr const char* kNamedTemplatesFolder = "additional_chat_templates";

// An export includes this file when the model's type would otherwise make AutoTokenizer load the wrong class.
inline constexpr const char* kTokenizerClassFile = "strain_tokenizer_class.py";

// Older multimodal models keep their processor's chat template in this file. It serves a tokenizer that has
// no template of its own.
inline constexpr const char* kProcessorTemplateFile = "chat_template.json";

// All the file names that can belong to a tokenizer.
inline constexpr auto kTokenizerFiles = [] {
  std::array<const char*, kVocabularyFiles.size() + kTokenizerSettingsFiles.size() + 2> all{};
  size_t count = 0;
  for (const char* name : kVocabularyFiles) all[count++] = name;
  for (const char* name : kTokenizerSettingsFiles) all[count++] = name;
  all[count++] = kProcessorTemplateFile;
  all[count] = kTokenizerClassFile;
  return all;
}();

// Tokens to add to those in a folder. A token that is already in the vocabulary keeps its id. The others get
// the next free ids, in the order of these fields.
struct NewTokens {
  std::string pad_token;  // becomes the pad token, unless it is empty
  // Whether to add <pad>, </s>, <s> and <unk> for the roles that have no token, as safe-rlhf does.
  bool fills_missing_roles = false;
  std::vector<std::string> special_tokens;
  std::vector<std::string> tokens;
  std::string eos_token;  // becomes the EOS token; it must be in the vocabulary, or among the tokens above
};

// The ids of the special tokens that have a standard role, such as beginning or ending a sequence.
struct TokenRoles {
  std::optional<int32_t> bos, eos, unk, sep, pad, cls, mask;
};

struct Encoding {
  std::vector<int32_t> ids;
  bool was_truncated = false;
};

// Says where a byte offset in a text falls among its tokens. `ended` and `started` differ if a token
// straddles the offset.
struct TokenBoundary {
  int64_t ended = 0;    // the number of tokens that end at or before the offset
  int64_t started = 0;  // the number of tokens that start before the offset
  int64_t alone = 0;    // the number of tokens when the text before the offset is encoded on its own
};

struct ExportedFile {
  std::string name;
  std::string bytes;
};

// The tokenizer of a Hugging Face folder. It gives the same ids as transformers' AutoTokenizer, apart from
// the exceptions listed in docs/reference/tokenizers.md. It is thread-safe.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& folder, const NewTokens& new_tokens = {});
  ~Tokenizer();

  // Returns the text's ids with the special tokens added. The end of the text is truncated so that the result
  // has at most `max_tokens` ids.
  std::vector<int32_t> encode(std::string_view text, std::optional<int64_t> max_tokens = {}) const;

  // Works like encode(), and also reports whether the text was truncated.
  Encoding encode_truncated(std::string_view text, int64_t max_tokens) const;

  // Returns the text's ids without adding special tokens. Those written in the text are still recognized.
  std::vector<int32_t> encode_without_special_tokens(std::string_view text) const;

  // This overload also fills `boundaries` with one entry for each of `offsets`, which count bytes and must
  // fall between characters.
  std::vector<int32_t> encode_without_special_tokens(std::string_view text, std::span<const size_t> offsets,
                                                     std::vector<TokenBoundary>& boundaries) const;

  // These return the ids that encode() puts before and after a text, such as [CLS] and [SEP].
  const std::vector<int32_t>& ids_before() const;
  const std::vector<int32_t>& ids_after() const;

  // Returns the text of the ids, leaving out special tokens.
  std::string decode(std::span<const int32_t> ids) const;

  // Returns the text of the ids, including special tokens.
  std::string decode_with_special_tokens(std::span<const int32_t> ids) const;

  // Works like decode(), and then removes the spaces before punctuation if the folder's settings ask for it.
  // This is the text that transformers would show.
  std::string readable(std::span<const int32_t> ids) const;

  // Both return the highest id plus one. The first includes the NewTokens, and the second does not.
  int64_t vocabulary_size() const;
  int64_t folder_vocabulary_size() const;

  // Returns the id for text that the vocabulary cannot represent. Byte-level vocabularies have none.
  std::optional<int32_t> unknown_id() const;

  const TokenRoles& roles() const;
  bool is_special(int32_t id) const;
  std::optional<int32_t> id_of(std::string_view token) const;

  // Returns the tokens that are matched whole, special or not, in the order of the folder's list.
  std::vector<std::string> added_tokens() const;

  // Returns the token as it is written in the vocabulary, or an empty string for an unknown id.
  std::string_view token(int32_t id) const;

  // Returns nullopt if the folder sets no limit.
  std::optional<int64_t> model_max_length() const;

  // Returns the folder's Jinja chat template, or an empty string. If there are several named templates, a
  // conversation with tools gets "tool_use" when that exists, and every other conversation gets "default".
  const std::string& chat_template(bool with_tools = false) const;

  // Returns the special tokens that transformers passes to a chat template, keyed by names such as
  // "bos_token" and "image_token".
  std::map<std::string, std::string> named_special_tokens() const;

  // Returns a digest of everything that affects ids or roles. An export has the same fingerprint.
  const std::string& fingerprint() const;

  // Returns the files from which transformers loads this tokenizer, including its new tokens. The destination
  // folder should contain none of the other kTokenizerFiles. A non-empty `chat_template` replaces all the
  // original templates. `model_type` comes from the config.json that will be saved beside the files, and
  // defaults to the type in the original folder.
  std::vector<ExportedFile> exported_files(std::string_view chat_template = "",
                                           std::string_view model_type = "") const;

  // Returns the paths of the files that the tokenizer was read from.
  const std::vector<std::filesystem::path>& files() const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace strain
