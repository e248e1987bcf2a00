#include "trainer/cli/input_lines.h"

#include <iostream>
#include <string>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {

void for_each_input_line(const std::function<void(int64_t number, std::string_view line)>& take) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text;
  for (int64_t number = 1; std::getline(std::cin, text); ++number) {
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
