// Builds the JSON, in the format of tokenizer.json, of the stages that transformers' tokenizer classes use.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "trainer/tokenizer/files/settings.h"

namespace strain::text {

inline constexpr std::string_view kQwen2Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen35Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kMistralRegex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Returns a pre-tokenizer that makes each match of `regex` a separate word.
nlohmann::json split_by(std::string_view regex);

nlohmann::json t5_pre_tokenizer();

// These return an object with several stages, under their keys in tokenizer.json.
nlohmann::json qwen_text_stages(const TokenizerClass& tokenizer_class, const nlohmann::json& byte_level);
nlohmann::json gemma_text_stages();
nlohmann::json llama_text_stages(const Settings& settings);

// Returns a post-processor that adds one token before a text and one after it. An empty string means no
// token. `ids` maps tokens to ids, and must contain the tokens that are given.
nlohmann::json template_processor(const nlohmann::json& ids, const std::string& before,
                                  const std::string& after);

}  // namespace strain::text
