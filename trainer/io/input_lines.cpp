#include "trainer/io/input_lines.h"

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/text_decoder.h"

namespace strain {
namespace {

// Returns whatever has arrived, waiting only if nothing has. The result is empty at the end of the input.
std::string read_available_input(int64_t number) {
  std::string bytes(1 << 16, '\0');
  ssize_t count = 0;
  while ((count = read(STDIN_FILENO, bytes.data(), bytes.size())) < 0) {
    if (errno == EINTR) continue;
    throw Error("standard input, line {}: cannot read it: {}. Give it a file or a pipe.", number,
                std::generic_category().message(errno));
  }
  bytes.resize(count);
  return bytes;
}

void check_line_length(int64_t number, std::string_view line) {
  if (std::ssize(line) <= kMaxTextBytes) return;
  throw Error("standard input, line {}: it is longer than {} MiB. Give one text on each line.", number,
              kMaxTextBytes >> 20);
}

[[noreturn]] void refuse_input_encoding(int64_t number, std::string_view fault) {
  throw Error("standard input, line {}: the line {}. Convert it to UTF-8 first, with iconv for example.",
              number, fault);
}

std::string_view checked_line(int64_t number, std::string_view line) {
  check_line_length(number, line);
  if (line.find('\0') != std::string_view::npos) refuse_input_encoding(number, invalid_byte_fault('\0'));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

}  // namespace

void for_each_input_line(const std::function<void(int64_t number, std::string_view line)>& take) {
  TextDecoder decoder;
  std::string text;  // between reads, the start of a line whose end has not arrived
  int64_t number = 1;
  for (bool at_end = false; !at_end;) {
    const std::string bytes = read_available_input(number);
    at_end = bytes.empty();
    size_t start = 0, end = text.size();
    decoder.decode(bytes, at_end, text);
    for (; (end = text.find('\n', end)) != std::string::npos; start = ++end, ++number) {
      take(number, checked_line(number, std::string_view(text).substr(start, end - start)));
    }
    text.erase(0, start);
    check_line_length(number, text);
    if (!decoder.fault().empty()) refuse_input_encoding(number, decoder.fault());
  }
  if (!text.empty()) take(number, checked_line(number, text));
}

}  // namespace strain
