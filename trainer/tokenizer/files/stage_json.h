// Stages that transformers' tokenizer classes build, as tokenizer.json spells them.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "trainer/tokenizer/files/settings.h"

namespace strain::text {

inline constexpr std::string_view kQwen2Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kMistralRegex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// A pre-tokenizer that makes a word of each match.
nlohmann::json split_by(std::string_view regex);

nlohmann::json t5_pre_tokenizer();

// These return an object with several stages, under their keys in tokenizer.json.
nlohmann::json qwen2_text_stages(const nlohmann::json& byte_level);
nlohmann::json llama_text_stages(const Settings& settings);

// A post-processor that puts two tokens around a text. An empty token stands for none. `ids` must have the
// others.
nlohmann::json template_processor(const nlohmann::json& ids, const std::string& before,
                                  const std::string& after);

}  // namespace strain::text
