// What the user sees. Results and progress go to standard output, and notes to standard error.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <span>
#include <string>

#include "runtime/job.h"

namespace strain {

// At once, also into a file or a pipe. Throws if the text could not be written.
void write_output(std::string_view text);

// The width of standard output, if that is a terminal which can redraw a line.
std::optional<int> terminal_columns();

// Silent on every rank but the first.
class Console {
 public:
  explicit Console(const Job& job) : speaks_(job.self().rank == 0) {}

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) const {
    if (speaks_) write_line(fmt::format(format, std::forward<Args>(args)...));
  }

  // For a terminal: a line that stays below all that is said, until another replaces it. "" removes it.
  void show_status(std::string text) const;

  void note(std::string_view text) const;
  void notes(std::span<const std::string> texts) const;

 private:
  static void write_line(const std::string& text);

  bool speaks_;
};

}  // namespace strain
