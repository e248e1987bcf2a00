#include "trainer/io/json_parser.h"

#include <istream>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr size_t kMaxJsonDepth = 100;

// Lets the parser read straight from a TextReader's buffer, one window at a time.
class JsonInput : public std::streambuf {
 public:
  JsonInput(TextReader& text, int64_t& record_bytes, std::string* copy)
      : text_(text), first_line_(text.line()), record_bytes_(record_bytes), copy_(copy) {}

  // Moves the reader's cursor past what the parser has read. With `stops_on_last` it stops on the last byte,
  // which is where an error points.
  void catch_up(bool stops_on_last) {
    const std::string_view read(eback(), gptr() - (stops_on_last && gptr() > eback() ? 1 : 0));
    if (copy_) copy_->append(read);
    text_.skip(read.size());
    setg(nullptr, nullptr, nullptr);
    // A record's first window may include the end of the previous record, so the limit allows one more
    // window.
    record_bytes_ += std::ssize(read);
    if (copy_ ? std::ssize(*copy_) > kMaxTextBytes : record_bytes_ > kMaxTextBytes + kWindowBytes) {
      throw Error("{}, line {}: {} has a JSON object of more than {} MiB. Check that it is the right file.",
                  text_.name(), copy_ ? first_line_ : text_.line(), text_.role(), kMaxTextBytes >> 20);
    }
  }

 protected:
  int_type underflow() override {
    catch_up(false);
    if (text_.at_end()) return traits_type::eof();
    const std::string_view window = text_.ahead(1).substr(0, kWindowBytes);
    char* start = const_cast<char*>(window.data());
    setg(start, start, start + window.size());
    return traits_type::to_int_type(*start);
  }

 private:
  static constexpr int64_t kWindowBytes = 1 << 16;

  TextReader& text_;
  int64_t first_line_;
  int64_t& record_bytes_;
  std::string* copy_;
};

}  // namespace

// nlohmann's message starts with a position of its own and quotes a token of any length. Both are removed.
bool JsonHandler::parse_error(size_t /*byte*/, const std::string& token,
                              const nlohmann::json::exception& error) {
  fault = error.what();
  for (const std::string& quoted : {"; last read: '" + token + "'", " parsing '" + token + "'"}) {
    if (const size_t at = fault.find(quoted); at != std::string::npos) fault.erase(at, quoted.size());
  }
  const size_t place_end = fault.find(": ");
  fault.erase(0, (place_end == std::string::npos ? fault.find("] ") : place_end) + 2);
  return false;
}

bool JsonHandler::enter(bool is_object) {
  if (depth_ == kMaxJsonDepth) fault = fmt::format("brackets nest more than {} deep", kMaxJsonDepth);
  const bool goes_on = fault.empty() && open(is_object);
  ++depth_;
  return goes_on;
}

bool JsonHandler::leave() {
  --depth_;
  close();
  return true;
}

bool walk_json(std::string_view text, JsonHandler& handler) {
  return nlohmann::json::sax_parse(text.begin(), text.end(), &handler);
}

void walk_json(TextReader& text, JsonHandler& handler, std::string* copy) {
  const int64_t first_line = text.line();
  JsonInput input(text, handler.record_bytes, copy);
  std::istream stream(&input);
  nlohmann::json::sax_parse(stream, &handler, nlohmann::json::input_format_t::json, /*strict=*/false);
  input.catch_up(!handler.fault.empty());
  if (handler.fault.empty()) return;
  // In a file of records, a missing closing brace is only noticed at the start of the next line.
  if (text.column() > 1 || text.line() == first_line) refuse_json(text, handler.fault);
  refuse_json(text, fmt::format("{} (the object starts on line {})", handler.fault, first_line));
}

bool skip_json_space(TextReader& text) {
  for (; !text.at_end(); text.advance()) {
    if (std::string_view(" \t\r\n").find(text.peek()) == std::string_view::npos) return true;
  }
  return false;
}

void expect_json_object(const TextReader& text) {
  if (const char found = text.peek(); found != '{') {
    const std::string other = (found & 0x80) == 0 ? in_quotes({&found, 1}) : "text";
    refuse_json(text, fmt::format("expected an object, which starts with '{{', and found {}", other));
  }
}

void refuse_json(const TextReader& text, std::string_view cause) {
  throw Error("{}, line {}, column {}: {} is not valid JSON: {}. Correct the file.", text.name(), text.line(),
              text.column(), text.role(), cause);
}

}  // namespace strain
