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

// The last token is kEnd. White space is trimmed as by Jinja's trim_blocks and lstrip_blocks.
std::vector<Token> tokenize(std::string_view source);

// Throws the Error that Template promises.
[[noreturn]] void refuse_at(int line, std::string_view cause);

}  // namespace strain::jinja
