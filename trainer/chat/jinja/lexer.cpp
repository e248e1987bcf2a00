#include "trainer/chat/jinja/lexer.h"

#include <algorithm>
#include <optional>

#include "runtime/error.h"
#include "trainer/chat/jinja/literals.h"
#include "trainer/chat/jinja/python_characters.h"
#include "trainer/chat/jinja/python_text.h"
#include "trainer/tokenizer/characters.h"

namespace strain::jinja {
namespace {

std::string_view without_spaces(std::string_view text, Side side) {
  return strip(Value::borrow(text), nullptr, side).text();
}

size_t name_bytes(std::string_view text) {
  size_t end = 0;
  while (end < text.size()) {
    const Character next = first_character(text.substr(end));
    if (next.code != '_' && !is_letter(next.code) && !is_decimal(next.code)) break;
    end += next.bytes;
  }
  return end;
}

size_t operator_bytes(std::string_view text) {
  for (const char* pair : {"//", "**", "==", "!=", "<=", ">="}) {
    if (text.starts_with(pair)) return 2;
  }
  return std::string_view("+-*/%~[](){}<>=.:|,;").find(text.front()) == std::string_view::npos ? 0 : 1;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at < rest_.size() && rest_.substr(at + 1, 1).find_first_of("{%#") != 0)
        at = rest_.find('{', at + 1);
      read_text(std::min(at, rest_.size()));
      if (!rest_.empty()) read_tag();
    }
    add(Token::Kind::kEnd, "");
    return std::move(tokens_);
  }

  int line() const { return line_; }

 private:
  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  void skip(size_t bytes) {
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, bytes), '\n'));
    rest_.remove_prefix(bytes);
  }

  void skip_spaces() { skip(rest_.size() - without_spaces(rest_, Side::kLeft).size()); }

  // Reads the text before a tag that starts at `end`, dropping the white space that the tag removes.
  void read_text(size_t end) {
    std::string_view text = rest_.substr(0, end);
    const std::string_view tag = rest_.substr(end, 3);
    if (tag.size() == 3 && tag[2] == '-') {
      text = without_spaces(text, Side::kRight);
    } else if (!tag.empty() && tag[1] != '{' && !tag.ends_with('+')) {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || rest_.data() == source_.data() || rest_.data()[-1] == '\n';
      if (starts_line && without_spaces(text.substr(line_start), Side::kLeft).empty())
        text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Kind::kText, text);
    skip(end);
  }

  // Consumes the end of a tag, such as "%}" or "-%}", together with the white space that it removes.
  bool take_end(std::string_view end, bool is_block) {
    const char sign = rest_.starts_with('-') || (is_block && rest_.starts_with('+')) ? rest_.front() : '\0';
    if (!rest_.substr(sign == 0 ? 0 : 1).starts_with(end)) return false;
    skip(end.size() + (sign == 0 ? 0 : 1));
    if (sign == '-') skip_spaces();
    if (sign == 0 && is_block && rest_.starts_with('\n')) skip(1);
    return true;
  }

  // If the block tag at `start` contains only `word`, returns the offset of its closing delimiter.
  std::optional<size_t> end_of_keyword_tag(size_t start, std::string_view word,
                                           std::string_view signs) const {
    std::string_view tag = rest_.substr(start + 2);
    if (tag.starts_with('-') || tag.starts_with('+')) tag.remove_prefix(1);
    tag = without_spaces(tag, Side::kLeft);
    if (!tag.starts_with(word)) return std::nullopt;
    tag = without_spaces(tag.substr(word.size()), Side::kLeft);
    if (!tag.substr(tag.substr(0, 1).find_first_of(signs) == 0 ? 1 : 0).starts_with("%}"))
      return std::nullopt;
    return rest_.size() - tag.size();
  }

  void read_tag() {
    const char kind = rest_[1];
    if (const auto end = kind == '%' ? end_of_keyword_tag(0, "raw", "-") : std::nullopt)
      return read_raw(*end);
    skip(rest_.substr(2, 1).find_first_of("+-") == 0 ? 3 : 2);
    if (kind == '#') return read_comment();
    add(kind == '%' ? Token::Kind::kBlockStart : Token::Kind::kOutputStart, kind == '%' ? "{%" : "{{");
    const char* end = kind == '%' ? "%}" : "}}";
    for (int open_brackets = 0; skip_spaces(), true;) {
      if (rest_.empty()) throw Error("the template ends inside a tag");
      if (const int line = line_; open_brackets <= 0 && take_end(end, kind == '%'))
        return tokens_.push_back({Token::Kind::kTagEnd, end, line});
      if (rest_.substr(0, 1).find_first_of("([{") == 0) ++open_brackets;
      if (rest_.substr(0, 1).find_first_of(")]}") == 0) --open_brackets;
      read_word();
    }
  }

  void read_comment() {
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) throw Error("a comment is not closed");
    skip(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    take_end("#}", true);
  }

  // Jinja keeps the line break after {% raw %}, as it does after "}}".
  void read_raw(size_t tag_end) {
    skip(tag_end);
    take_end("%}", false);
    size_t at = rest_.find("{%");
    while (at != std::string_view::npos && !end_of_keyword_tag(at, "endraw", "+-"))
      at = rest_.find("{%", at + 1);
    if (at == std::string_view::npos) throw Error("a raw block is not closed");
    read_text(at);
    skip(*end_of_keyword_tag(0, "endraw", "+-"));
    take_end("%}", true);
  }

  void read_word() {
    size_t bytes = 0;
    // The digits after a dot are an index, as in rows.0.1.
    const bool is_float = rest_.data()[-1] != '.' && (bytes = float_literal_bytes(rest_)) > 0;
    if (is_float || (bytes = integer_literal_bytes(rest_)) > 0) {
      add(is_float ? Token::Kind::kFloat : Token::Kind::kInteger, rest_.substr(0, bytes));
      std::erase(tokens_.back().text, '_');
    } else if ((bytes = name_bytes(rest_)) > 0) {
      add(Token::Kind::kName, rest_.substr(0, bytes));
    } else if ((bytes = string_literal_bytes(rest_)) > 0) {
      add(Token::Kind::kString, decode_escapes(rest_.substr(1, bytes - 2)));
    } else if ((bytes = operator_bytes(rest_)) > 0) {
      add(Token::Kind::kOperator, rest_.substr(0, bytes));
    } else {
      throw Error("unexpected {}", in_quotes(rest_.substr(0, first_character(rest_).bytes)));
    }
    skip(bytes);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::string text(source);
  text::replace_all(text, "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  if (text.ends_with('\n')) text.pop_back();
  if (const size_t valid = valid_utf8_bytes(text); valid < text.size()) {
    refuse_at(1 + static_cast<int>(std::ranges::count(text.substr(0, valid), '\n')),
              "the template is not UTF-8");
  }
  Lexer lexer(text);
  try {
    return lexer.run();
  } catch (const Error& error) {
    refuse_at(lexer.line(), error.what());
  }
}

void refuse_at(int line, std::string_view cause) { throw Error("line {}: {}", line, cause); }

}  // namespace strain::jinja
