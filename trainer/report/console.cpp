#include "trainer/report/console.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "runtime/error.h"

namespace strain {

void write_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: {}. Check where it is redirected to.",
                std::strerror(errno));
  }
}

void Console::note(std::string_view text) const {
  if (speaks_) fmt::print(stderr, "strain: {}\n", text);
}

void Console::notes(std::span<const std::string> texts) const {
  for (const std::string& text : texts) note(text);
}

}  // namespace strain
