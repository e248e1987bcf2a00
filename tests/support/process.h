#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace strain::test {

using Command = std::vector<std::string>;

inline Command operator+(Command first, const Command& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

struct RunOptions {
  std::map<std::string, std::optional<std::string>> environment;  // changes to our own; nullopt unsets
  std::string input;
  std::chrono::seconds deadline{300};
};

struct Outcome {
  int status = 0;  // 128 + N after signal N
  std::string out;
  std::string err;
  double seconds = 0;
};

// Runs a program, with no shell. Past the deadline it ends the program's process group and throws.
Outcome run(const Command& command, const RunOptions& options = {});

// Works like run(), but throws the program's output unless its status is 0.
Outcome run_ok(const Command& command, const RunOptions& options = {});

}  // namespace strain::test
