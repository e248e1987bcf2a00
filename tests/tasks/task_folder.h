#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/json_lines.h"
#include "tests/support/process.h"

namespace strain::test {

using JsonLines = std::vector<nlohmann::json>;

// Returns records of ragged lengths, which are the same on every machine. The kinds of pairs are "texts",
// "chats" (with an implicit prompt) and "margins", and those of labels are "one", "several" and "score".
std::string made_up_records(const std::string& kind, int count, int seed = 1);

// Returns the largest difference between a key's values in two logs, relative to 0.1 or the expected value if
// that is larger. It is infinite if a value is missing.
double largest_error(const JsonLines& found, const JsonLines& expected, const std::string& key);

// A folder with the configurations and tokenizers of two-layer models, in the subfolders "llama", "gpt2" and
// "bert". The decoders have a token for each byte, and no pad token. No model has dropout.
class TaskFolder : public ScratchDir {
 public:
  TaskFolder();

  // Returns the command line of strain with these arguments, after the words of `launcher`.
  Command command(const Command& arguments, const Command& launcher = {}) const;

  // Returns the arguments that train on these records, 6 a step in file order, and log each step.
  Command training(const std::string& records, const std::string& output) const;

  // Returns the flags for random weights of a family.
  Command new_model(const std::string& family) const;

  // Writes a family's language model, with the chat format ChatML if it is a decoder. Returns its folder.
  std::string language_model(const std::string& family) const;

  // Runs `strain preview` on these records, for a family's configuration or for any other subfolder.
  Outcome preview(const std::string& model, const std::string& records, const Command& flags,
                  const std::string& file = "records.jsonl") const;

  JsonLines log(const std::string& name) const { return parse_json_lines(contents(*this / name)); }
};

}  // namespace strain::test
