#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace strain::jinja {

struct Token {
  enum class Kind {
    kText,
    kOutputStart,
    kBlockStart,
    kTagEnd,
    kName,
    kString,
    kInteger,
    kFloat,
    kOperator,
    kEnd
  };

  Kind kind;
  std::string text;  // a string's escapes are decoded, and a number has no underscores
  int line;
};

// Splits a template into tokens, the last of which is kEnd. White space is trimmed as with Jinja's options
// trim_blocks and lstrip_blocks.
std::vector<Token> tokenize(std::string_view source);

// Throws an Error of the form "line 12: the cause".
[[noreturn]] void refuse_at(int line, std::string_view cause);

}  // namespace strain::jinja
