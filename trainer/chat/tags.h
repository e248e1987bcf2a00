// Templates separate turns with tags such as <|im_end|>, </s> and [/INST]. These functions recognize a tag by
// its brackets, so the result does not depend on which tags a tokenizer has as single tokens.
#pragma once

#include <string_view>

namespace strain::chat {

inline constexpr std::string_view kReasoningStart = "<think>", kReasoningEnd = "</think>";

// These return the tag at the start or the end of a text, or an empty string if there is none.
std::string_view leading_tag(std::string_view text);
std::string_view trailing_tag(std::string_view text);

// Returns the longest common prefix of two texts that does not end inside a tag or a UTF-8 character.
std::string_view common_prefix(std::string_view first, std::string_view second);

}  // namespace strain::chat
