// Collects what is wrong with a command line or a configuration, so that the user can fix all of it at once.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace strain::config {

class Mistakes {
 public:
  // Records a one-line message, unless the same one is already recorded.
  void add(std::string message);

  // Runs `check`, and records the Error that it throws, if any.
  void collect(const std::function<void()>& check);

  // Returns whether a recorded message mentions one of these flags, as in "--task --train_file". The user
  // is about to change such a flag, so a check that depends on it would only report the same mistake again.
  bool mention(std::string_view flags) const;

  // Appends a sentence to each recorded message that mentions the flag.
  void add_remark(std::string_view flag, std::string_view sentence);

  bool empty() const { return messages_.empty(); }

  // Throws one Error if anything was recorded. A single message is thrown as it is. Several go one to a line,
  // each after a prefix such as "mistake 1 of 3: ", so that the first line also makes sense alone.
  void throw_if_any() const;

 private:
  std::vector<std::string> messages_;
};

}  // namespace strain::config
