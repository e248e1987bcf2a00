// Templates set turns apart with tags such as <|im_end|>, </s> and [/INST]. They are found here by their
// brackets, so that the result does not depend on which of them a tokenizer has as single tokens.
#pragma once

#include <string_view>

namespace strain::chat {

inline constexpr std::string_view kReasoningStart = "<think>", kReasoningEnd = "</think>";

// The tag that a text starts or ends with. Empty if there is none.
std::string_view leading_tag(std::string_view text);
std::string_view trailing_tag(std::string_view text);

// The longest start that two texts share and that does not end inside a tag or a character.
std::string_view common_prefix(std::string_view first, std::string_view second);

}  // namespace strain::chat
