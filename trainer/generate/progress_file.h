// The file in which `strain generate --input_file` keeps its completions until all are there. strain(1)
// describes the format.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>

namespace strain {

// Maps keys to completions. A key is a digest of everything that its completion depends on, so a completion
// is never taken for another model, other settings or a changed prompt.
using Completions = std::unordered_map<std::string, std::string>;

// Returns the line that stores one completion.
std::string completion_line(std::string_view key, std::string_view completion);

class ProgressFile {
 public:
  // Creates the file, or reads what an earlier run has left in it. Throws if it is another kind of file.
  explicit ProgressFile(std::filesystem::path file);

  const Completions& completions() const { return completions_; }

  // Adds results of completion_line(). They survive this process as soon as the call returns.
  void append(std::string_view lines);

  void remove() const;

 private:
  void read_lines(std::string_view lines);

  std::filesystem::path file_;
  Completions completions_;
};

}  // namespace strain
