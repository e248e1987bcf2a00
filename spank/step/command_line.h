// srun's own options, read before srun has read them. A plugin can change srun's defaults only that early.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spank/base/text.h"

namespace strain::spank {

class CommandLine {
 public:
  explicit CommandLine(const Words& argv);

  // The last value of a long option, by its full name: "" if it has none, nothing if it was not given.
  std::optional<std::string> value(const std::string& name) const;
  bool has_option_starting(const std::string& prefix) const;

  // The word after a bare --deepspeed, unless it is an option.
  const std::string& after_bare_option() const { return after_bare_option_; }

  // The programs and their arguments.
  const Words& command() const { return command_; }

 private:
  // Each takes the option at argv[at] and returns how many words it has.
  size_t read_long(const Words& argv, size_t at);
  size_t read_short(const Words& argv, size_t at);

  std::vector<std::pair<std::string, std::string>> options_;
  std::string after_bare_option_;
  Words command_;
};

}  // namespace strain::spank
