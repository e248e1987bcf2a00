#include "trainer/data/files/json_outline.h"

#include "trainer/io/file.h"
#include "trainer/io/json_file.h"

namespace strain {
namespace {

class Scanner {
 public:
  Scanner(TextReader& text, std::string* bytes) : text_(text), bytes_(bytes) {}

  // `depth` brackets are open already.
  bool finish_value(int64_t depth) {
    char previous = ',';
    do {
      const char byte = take();
      if (byte == 0 || (byte == '"' && !finish_string())) return false;
      // The next record, where this one lacks its closing brace.
      if (byte == '{' && previous != ',' && previous != ':' && previous != '[') return false;
      if (byte == '{' || byte == '[') ++depth;
      if (byte == '}' || byte == ']') --depth;
      if (byte > ' ') previous = byte;
    } while (depth > 0);
    return true;
  }

 private:
  // 0 where there is no more.
  char take() {
    if (text_.at_end() || (bytes_ && std::ssize(*bytes_) > kMaxTextBytes)) return 0;
    const char byte = text_.peek();
    text_.advance();
    if (bytes_) *bytes_ += byte;
    return byte;
  }

  bool finish_string() {
    while (true) {
      const std::string_view run = text_.take_run('"', '\\');
      if (bytes_) *bytes_ += run;
      const char byte = take();
      if (byte == '"') return true;
      if (byte == 0 || byte == '\n' || byte == '\r') return false;
      if (byte == '\\') take();
    }
  }

  TextReader& text_;
  std::string* bytes_;
};

bool take(TextReader& text, char wanted) { return skip_json_space(text) && text.take(wanted); }

bool take_member(TextReader& text, JsonMember& member) {
  constexpr size_t kMaxKeyBytes = 1 << 16;
  if (!skip_json_space(text) || text.peek() != '"' || !take_json_value(text, &member.key)) return false;
  if (member.key.size() > kMaxKeyBytes) return false;
  member.key = member.key.substr(1, member.key.size() - 2);
  if (!take(text, ':') || !skip_json_space(text)) return false;
  member.start = text.place();
  if (text.take('[')) {
    if (skip_json_space(text)) member.first_item = text.peek();
    return Scanner(text, nullptr).finish_value(1);
  }
  if (text.peek() == '"' || text.peek() == '{') return take_json_value(text, nullptr);
  while (!text.take_run(',', '}').empty()) continue;
  return true;
}

}  // namespace

bool take_json_value(TextReader& text, std::string* bytes) { return Scanner(text, bytes).finish_value(0); }

std::vector<JsonMember> outline_of_sole_object(TextReader& text) {
  constexpr size_t kMaxMembers = 1000;
  std::vector<JsonMember> members;
  if (!take(text, '{')) return members;
  do {
    if (members.size() == kMaxMembers) return {};
    // A fault within a list of records is best reported by reading up to it.
    if (!take_member(text, members.emplace_back())) {
      return members.back().first_item == '{' ? members : std::vector<JsonMember>();
    }
  } while (take(text, ','));
  return take(text, '}') && !skip_json_space(text) ? members : std::vector<JsonMember>();
}

}  // namespace strain
