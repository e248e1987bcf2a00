#include "trainer/io/input_lines.h"

#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// False at the end of the input.
bool read_input_line(int64_t number, std::string& line) {
  line.clear();
  for (int byte = std::getchar(); byte != EOF; byte = std::getchar()) {
    if (byte == '\n') return true;
    if (std::ssize(line) == kMaxTextBytes) {
      throw Error("standard input, line {}: it is longer than {} MiB. Give one text a line.", number,
                  kMaxTextBytes >> 20);
    }
    line += static_cast<char>(byte);
  }
  if (std::ferror(stdin) != 0) {
    throw Error("standard input, line {}: cannot read it: {}. Give it a file or a pipe.", number,
                std::generic_category().message(errno));
  }
  return !line.empty();
}

}  // namespace

void for_each_input_line(const std::function<void(int64_t number, std::string_view line)>& take) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text;
  for (int64_t number = 1; read_input_line(number, text); ++number) {
    std::string_view line = text;
    if (number == 1 && line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (valid_utf8_bytes(line) != line.size()) {
      throw Error("standard input, line {}: the text is not UTF-8. Convert it first, with iconv for example.",
                  number);
    }
    take(number, line);
  }
}

}  // namespace strain
