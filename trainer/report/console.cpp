#include "trainer/report/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "posix/environment.h"
#include "runtime/error.h"

namespace strain {
namespace {

// These are shared because every Console of a process writes to the same terminal.
std::mutex terminal_mutex;
std::string status;

// Redraws the status line. The cursor stays at its start, so that an error that ends the run overwrites it.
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
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || environment_variable("TERM") == "dumb") {
    return std::nullopt;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

void Console::write_line(const std::string& text) {
  above_status([&] { write_output(text + '\n'); });
}

void Console::show_status(std::string text) const {
  const std::lock_guard lock(terminal_mutex);
  if (is_first_rank_ && text != status) draw(status = std::move(text));
}

void Console::note(std::string_view text) const {
  if (is_first_rank_) above_status([&] { fmt::print(stderr, "strain: {}\n", text); });
}

void Console::notes(std::span<const std::string> texts) const {
  for (const std::string& text : texts) note(text);
}

}  // namespace strain
