#include "trainer/report/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "runtime/error.h"

namespace strain {
namespace {

// Every Console of a process writes to the one terminal.
std::mutex terminal_mutex;
std::string status;

// The cursor stays at the line's start, so that an error which ends the run writes over it.
void draw(std::string_view text) {
  for (const std::string_view piece : {text, std::string_view("\x1b[K\r")}) {
    std::fwrite(piece.data(), 1, piece.size(), stdout);
  }
  std::fflush(stdout);
}

template <class Write>
void above_status(const Write& write) {
  const std::lock_guard lock(terminal_mutex);
  if (!status.empty()) draw("");
  write();
  if (!status.empty()) draw(status);
}

}  // namespace

void write_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: {}. Check where it is redirected to.",
                std::strerror(errno));
  }
}

std::optional<int> terminal_columns() {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || (kind != nullptr && std::strcmp(kind, "dumb") == 0)) {
    return std::nullopt;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

void Console::write_line(const std::string& text) {
  above_status([&] { write_output(text + '\n'); });
}

void Console::show_status(std::string text) const {
  const std::lock_guard lock(terminal_mutex);
  if (speaks_ && text != status) draw(status = std::move(text));
}

void Console::note(std::string_view text) const {
  if (speaks_) above_status([&] { fmt::print(stderr, "strain: {}\n", text); });
}

void Console::notes(std::span<const std::string> texts) const {
  for (const std::string& text : texts) note(text);
}

}  // namespace strain
