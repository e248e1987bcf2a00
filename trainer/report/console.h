// What the user sees. Results and progress go to standard output, and notes to standard error.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>

#include "runtime/job.h"

namespace strain {

// At once, also into a file or a pipe. Throws if the text could not be written.
void write_output(std::string_view text);

// Silent on every rank but the first.
class Console {
 public:
  explicit Console(const Job& job) : speaks_(job.self().rank == 0) {}

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) const {
    if (speaks_) write_output(fmt::format(format, std::forward<Args>(args)...) + '\n');
  }

  void note(std::string_view text) const;
  void notes(std::span<const std::string> texts) const;

 private:
  bool speaks_;
};

}  // namespace strain
