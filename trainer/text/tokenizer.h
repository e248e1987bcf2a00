#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// A folder's tokenizer is the first of these that it has, and any of the settings files beside it.
inline constexpr std::array kVocabularyFiles{"tokenizer.json", "spiece.model"};
inline constexpr std::array kTokenizerSettingsFiles{"tokenizer_config.json", "special_tokens_map.json",
                                                    "added_tokens.json"};

struct Encoding {
  std::vector<int32_t> ids;
  bool was_cut = false;
};

// The tokenizer of a Hugging Face folder. Its ids are those of the `tokenizers` library. Thread-safe.
class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& folder);
  ~Tokenizer();

  // With special tokens added. Text is cut at the end so that all fit in `max_tokens`.
  std::vector<int32_t> encode(std::string_view text, std::optional<int64_t> max_tokens = {}) const;

  // The same, and whether anything was cut.
  Encoding encode_within(std::string_view text, int64_t max_tokens) const;

  // Without special tokens.
  std::string decode(std::span<const int32_t> ids) const;

  // As transformers decodes: the same, less the spaces before punctuation if the folder's settings say so.
  std::string readable(std::span<const int32_t> ids) const;

  // The highest id plus one.
  int64_t vocabulary_size() const;

  // The id that stands for text which the vocabulary cannot spell.
  std::optional<int32_t> unknown_id() const;

  // The folder's files that make up the tokenizer, which an export copies.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline_;
  bool cleans_spaces_ = false;
  std::vector<std::filesystem::path> files_;
};

}  // namespace strain
