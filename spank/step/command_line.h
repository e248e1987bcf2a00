// Parses srun's command line before srun does. A plugin can change srun's defaults only at that early point.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spank/base/text.h"

namespace strain::spank {

class CommandLine {
 public:
  explicit CommandLine(const Words& argv);

  // Returns the last value given for a long option, looked up by its full name. The result is "" if the
  // option has no value, and nothing if the option is absent.
  std::optional<std::string> value(const std::string& name) const;
  bool has_option_starting(const std::string& prefix) const;

  // Returns the word that follows a --deepspeed with no "=", unless that word is another option.
  const std::string& after_bare_option() const { return after_bare_option_; }

  // Returns the programs and their arguments. A heterogeneous step has several programs.
  const Words& command() const { return command_; }

 private:
  // Each of these reads the option at argv[at], and returns the number of words that it used.
  size_t read_long(const Words& argv, size_t at);
  size_t read_short(const Words& argv, size_t at);

  std::vector<std::pair<std::string, std::string>> options_;
  std::string after_bare_option_;
  Words command_;
};

}  // namespace strain::spank
