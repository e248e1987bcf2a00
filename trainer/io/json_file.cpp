#include "trainer/io/json_file.h"

#include <array>
#include <iterator>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/text_reader.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 100;

// Feeds the parser. The cursor stays on the byte that was last handed over, which is the one to blame when
// the parser objects.
class Feed {
 public:
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return feed->text_.peek(); }
    Iterator& operator++() { return *this; }
    bool operator==(const Iterator& /*end*/) const { return !feed->step(); }

    Feed* feed;
  };

  explicit Feed(TextReader& text) : text_(text) {}

 private:
  bool step() {
    if (bytes_ > 0 && !text_.at_end()) text_.advance();
    if (++bytes_ > kMaxTextBytes) refuse_size();
    return !text_.at_end();
  }

  [[noreturn]] void refuse_size() const {
    throw Error("{}, line {}: {} has a JSON object of more than {} MiB. Check that it is the right file.",
                text_.name(), text_.line(), text_.role(), kMaxTextBytes >> 20);
  }

  TextReader& text_;
  int64_t bytes_ = 0;
};

// What the library's complaint means, for someone who is looking at the file.
std::string_view plain_cause(std::string_view complaint) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kCauses{{
      {"U+000A (LF)", "the line ends inside a string; close it, or write the line break as \\n"},
      {"U+000D (CR)", "the line ends inside a string; close it, or write the line break as \\n"},
      {"must be escaped", "a string holds a tab or another control character; escape it, as in \\t"},
      {"surrogate", "a \\u escape is only half of a character"},
      {"missing closing quote", "the file ends inside a string"},
      {"invalid string", "a backslash starts no valid escape; write a backslash as \\\\"},
      {"invalid number", "a number is malformed"},
      {"number overflow", "a number is too large"},
      {"unexpected end of input", "the file ends before every bracket is closed"},
      {"parsing object key", "expected a key in double quotes, and no comma before '}'"},
      {"parsing object separator", "expected ':' after the key"},
      {"parsing object", "expected ',' or '}'"},
      {"parsing array", "expected ',' or ']'"},
  }};
  complaint = complaint.substr(0, complaint.find("; last read"));
  for (const auto& [sign, cause] : kCauses) {
    if (complaint.find(sign) != std::string_view::npos) return cause;
  }
  return "expected a value, such as a string in double quotes; for NaN, Infinity or None, write null";
}

// Builds the value as the library does, but limits its depth and lets no key replace another.
class Builder {
 public:
  Builder(const TextReader& text, json& root, std::vector<std::string>& keys, bool is_record)
      : text_(text), first_line_(text.line()), slot_(&root), keys_(keys), is_record_(is_record) {}

  bool null() { return put(nullptr); }
  bool boolean(bool value) { return put(value); }
  bool number_integer(int64_t value) { return put(value); }
  bool number_unsigned(uint64_t value) { return put(value); }
  bool string(std::string& value) { return put(value); }
  bool binary(json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(json::value_t::object); }
  bool start_array(size_t /*size*/) { return open(json::value_t::array); }
  bool end_array() { return end_object(); }

  // The library also passes whole numbers that are beyond 64 bits, rounded.
  bool number_float(double value, const std::string& digits) {
    const bool is_cell = is_record_ && (open_.size() == 1 || (open_.size() == 2 && open_.back()->is_array()));
    return is_cell && digits.find_first_of(".eE") == std::string::npos ? put(digits) : put(value);
  }

  bool end_object() {
    open_.pop_back();
    return true;
  }

  bool key(std::string& name) {
    if (open_.back()->contains(name)) refuse(fmt::format("the key {} appears twice", in_quotes(name)));
    if (open_.size() == 1) keys_.push_back(name);
    slot_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(size_t /*byte*/, const std::string& /*token*/, const json::exception& error) {
    refuse(plain_cause(error.what()));
  }

 private:
  bool put(json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool open(json::value_t type) {
    if (open_.size() == kMaxDepth) refuse(fmt::format("brackets nest more than {} deep", kMaxDepth));
    put(type);
    open_.push_back(slot_);
    return true;
  }

  // In a file of records, a line that lacks its closing brace only shows as broken on the next one.
  [[noreturn]] void refuse(std::string_view cause) const {
    if (text_.column() > 1 || text_.line() == first_line_) refuse_json(text_, cause);
    refuse_json(text_, fmt::format("{} (the object starts on line {})", cause, first_line_));
  }

  const TextReader& text_;
  int64_t first_line_;
  json* slot_;
  std::vector<json*> open_;
  std::vector<std::string>& keys_;
  bool is_record_;
};

json read_object(TextReader& text, std::vector<std::string>& keys, bool is_record) {
  expect_json_object(text);
  keys.clear();
  json object;
  Builder builder(text, object, keys, is_record);
  Feed feed(text);
  json::sax_parse(Feed::Iterator{&feed}, Feed::Iterator{&feed}, &builder, json::input_format_t::json,
                  /*strict=*/false);
  text.advance();
  return object;
}

}  // namespace

json read_json_object(const std::filesystem::path& file, std::string_view role) {
  TextReader text(file, role);
  if (!skip_json_space(text)) refuse_json(text, "the file is empty");
  std::vector<std::string> keys;
  json object = read_object(text, keys, /*is_record=*/false);
  if (skip_json_space(text)) refuse_json(text, "more text follows the object's closing brace");
  return object;
}

void expect_json_object(const TextReader& text) {
  if (const char found = text.peek(); found != '{') {
    const std::string other = (found & 0x80) == 0 ? in_quotes({&found, 1}) : "text";
    refuse_json(text, fmt::format("expected an object, which starts with '{{', and found {}", other));
  }
}

void refuse_json_object(TextReader& text) {
  std::vector<std::string> keys;
  read_json_record(text, keys);
  refuse_json(text, "the brackets do not match");
}

json read_json_record(TextReader& text, std::vector<std::string>& keys) {
  return read_object(text, keys, /*is_record=*/true);
}

json parse_json(std::string_view text) try {
  const TextReader no_place("", TextPlace{}, "", "");
  json value;
  std::vector<std::string> keys;
  Builder builder(no_place, value, keys, /*is_record=*/false);
  json::sax_parse(text.begin(), text.end(), &builder);
  return value;
} catch (const Error&) {
  return nullptr;
}

bool skip_json_space(TextReader& text) {
  for (; !text.at_end(); text.advance()) {
    if (std::string_view(" \t\r\n").find(text.peek()) == std::string_view::npos) return true;
  }
  return false;
}

void refuse_json(const TextReader& text, std::string_view cause) {
  throw Error("{}, line {}, column {}: {} is not valid JSON: {}. Correct the file.", text.name(), text.line(),
              text.column(), text.role(), cause);
}

}  // namespace strain
