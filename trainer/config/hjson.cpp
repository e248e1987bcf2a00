#include "trainer/config/hjson.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "runtime/error.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr int kDeepestNesting = 64;
constexpr char kEnd = '\0';
constexpr std::string_view kUnknownEscape = R"(a string has an unknown escape. Write a backslash as \\)";

bool is_high_surrogate(char32_t code) { return code >= 0xD800 && code < 0xDC00; }
bool is_low_surrogate(char32_t code) { return code >= 0xDC00 && code < 0xE000; }

class Parser {
 public:
  Parser(std::string_view text, std::string_view file) : rest_(text), file_(file) {}

  Value document() {
    skip_blanks();
    if (rest_.empty()) fail("there are no settings. Write a JSON object, such as {\"train_batch_size\": 8}");
    if (peek() == '[') fail("this is a list. Write a JSON object, such as {\"train_batch_size\": 8}");
    Value root{.kind = Value::Kind::kObject, .line = line_};
    read_children(root, take("{") ? '}' : kEnd, 1);
    skip_blanks();
    if (!rest_.empty())
      fail("text follows the last closing brace. Remove it, or the brace that came too early");
    return root;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw Error("{}, line {}: {}.", file_, line_, problem);
  }

  char peek() const { return rest_.empty() ? kEnd : rest_.front(); }

  std::string_view advance(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    for (size_t i = 0; i < taken.size(); ++i) {
      const char next = i + 1 < taken.size() ? taken[i + 1] : peek();
      if (taken[i] == '\n' || (taken[i] == '\r' && next != '\n')) ++line_;
    }
    return taken;
  }

  bool take(std::string_view token) { return rest_.starts_with(token) && !advance(token.size()).empty(); }

  std::string_view take_through(std::string_view closer, std::string_view what) {
    const size_t end = rest_.find(closer);
    if (end == std::string_view::npos)
      fail(fmt::format("this {} never ends. Close it with {}", what, closer));
    return advance(end + closer.size()).substr(0, end);
  }

  void skip_blanks() {
    while (true) {
      advance(rest_.find_first_not_of(" \t\r\n"));
      if (take("\u00A0")) continue;  // Text pasted from a web page has no-break spaces.
      if (take("#") || take("//")) {
        advance(rest_.find_first_of("\r\n"));
      } else if (take("/*")) {
        take_through("*/", "comment");
      } else {
        return;
      }
    }
  }

  void read_children(Value& parent, char closer, int depth) {
    if (depth > kDeepestNesting)
      fail(fmt::format("more than {} levels of nesting. Flatten them", kDeepestNesting));
    std::map<std::string, int> line_of_key;
    for (skip_blanks(); closer == kEnd ? !rest_.empty() : !take({&closer, 1}); skip_blanks()) {
      if (rest_.empty()) {
        fail(fmt::format("the file ends, but the bracket opened on line {} is not closed. Add the missing {}",
                         parent.line, closer));
      }
      Value& child = parent.children.emplace_back(Value{.line = line_});
      if (parent.kind == Value::Kind::kObject) {
        child.key = read_key();
        const auto [first, is_new] = line_of_key.emplace(child.key, child.line);
        if (!is_new) {
          fail(fmt::format("duplicate key {}, already given on line {}. Remove one of the two",
                           in_quotes(child.key), first->second));
        }
      }
      read_value(child, depth);
      skip_blanks();
      take(",");
    }
  }

  std::string read_key() {
    const bool quoted = peek() == '"' || peek() == '\'';
    std::string key = quoted ? read_quoted() : std::string(advance(rest_.find_first_of(":,{}[] \t\r\n")));
    if (key.empty() && !quoted)
      fail(fmt::format("found {} where a key should be. Check the brackets and commas", peek()));
    if (!quoted && (key.find('"') != std::string::npos || key.starts_with("\u201C"))) {
      fail(fmt::format("the key {} has a stray or typographic quote. Write it as \"key\"", in_quotes(key)));
    }
    skip_blanks();
    if (!take(":")) fail(fmt::format("no colon after the key {}. Write \"key\": value", in_quotes(key)));
    skip_blanks();
    return key;
  }

  void read_value(Value& value, int depth) {
    value.kind = Value::Kind::kScalar;
    if (take("{")) {
      value.kind = Value::Kind::kObject;
      read_children(value, '}', depth + 1);
    } else if (take("[")) {
      value.kind = Value::Kind::kList;
      read_children(value, ']', depth + 1);
    } else if (take("'''")) {
      value.text = trimmed(take_through("'''", "string"));
    } else if (peek() == '"' || peek() == '\'') {
      value.text = read_quoted();
    } else {
      value.text = read_bare();
      if (value.text == "null") value.kind = Value::Kind::kNull;
    }
  }

  // Reads a value without quotes. A number, true, false or null ends at punctuation or a comment. Any other
  // text runs to the end of the line.
  std::string_view read_bare() {
    if (rest_.empty() || std::string_view(",:]}").find(peek()) != std::string_view::npos) {
      fail("a value is missing. Write one, or remove the key or the extra comma");
    }
    const size_t end = rest_.find_first_of(",]}#/\r\n");
    const std::string_view word = trimmed(rest_.substr(0, end));
    const bool lone_slash = end != std::string_view::npos && rest_[end] == '/' &&
                            !rest_.substr(end).starts_with("//") && !rest_.substr(end).starts_with("/*");
    const std::string lower = ascii_lower_case(word);
    const bool literal = lower == "true" || lower == "false" || word == "null" || to_number(word);
    const std::string_view text =
        trimmed(advance(literal && !lone_slash ? end : rest_.find_first_of("\r\n")));
    if (text.find("\":") != std::string_view::npos) {
      fail(fmt::format("the value {} swallows the next key. Add the missing comma or quotes",
                       in_quotes(text)));
    }
    return text;
  }

  std::string read_quoted() {
    const char quote = advance(1).front();
    std::string text;
    while (!take({&quote, 1})) {
      if (rest_.empty() || peek() == '\n' || peek() == '\r') {
        fail(fmt::format("a string is not closed. Add the missing {}", quote));
      }
      text += take("\\") ? read_escape() : std::string(advance(1));
    }
    return text;
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "\"'\\/bfnrt";
    constexpr std::string_view kMeanings = "\"'\\/\b\f\n\r\t";
    if (const size_t index = kLetters.find(peek()); index != std::string_view::npos) {
      advance(1);
      return {kMeanings[index]};
    }
    if (!take("u")) fail(kUnknownEscape);
    char32_t code = read_code_unit();
    if (is_high_surrogate(code) && take("\\u")) {
      const char32_t low = read_code_unit();
      if (is_low_surrogate(low)) code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    if (code == 0 || is_high_surrogate(code) || is_low_surrogate(code))
      fail(R"(a string has a \u escape that is no character. Write the character itself)");
    std::string character;
    append_character(code, character);
    return character;
  }

  // Reads the four hexadecimal digits of a Unicode escape.
  char32_t read_code_unit() {
    const std::string_view digits = rest_.substr(0, 4);
    const char* end = digits.data() + digits.size();
    unsigned unit = 0;
    if (digits.size() < 4 || std::from_chars(digits.data(), end, unit, 16).ptr != end) fail(kUnknownEscape);
    advance(digits.size());
    return unit;
  }

  std::string_view rest_;
  std::string_view file_;
  int line_ = 1;
};

}  // namespace

const Value* Value::child(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Value::key);
  return found == children.end() ? nullptr : &*found;
}

Value parse_hjson(std::string_view text, std::string_view file) { return Parser(text, file).document(); }

}  // namespace strain::config
