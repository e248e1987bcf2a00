// Prints for the user. Results and progress go to standard output, and notes to standard error.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <span>
#include <string>

#include "runtime/job.h"

namespace strain {

// Writes to standard output and flushes it. Throws if the text cannot be written.
void write_output(std::string_view text);

// Returns the terminal's width, or nothing unless standard output is a terminal that can redraw a line.
std::optional<int> terminal_columns();

// Prints only on the first rank, so every rank can make the same calls.
class Console {
 public:
  explicit Console(const Job& job) : is_first_rank_(job.self().rank == 0) {}

  // Prints one line on standard output.
  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) const {
    if (is_first_rank_) write_line(fmt::format(format, std::forward<Args>(args)...));
  }

  // Shows a line that stays below all other output until the next call. An empty text removes it. Call this
  // only if standard output is a terminal.
  void show_status(std::string text) const;

  // Prints one line on standard error, after "strain: ".
  void note(std::string_view text) const;
  void notes(std::span<const std::string> texts) const;

 private:
  static void write_line(const std::string& text);

  bool is_first_rank_;
};

}  // namespace strain
