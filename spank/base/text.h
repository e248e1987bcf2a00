// Helpers for parsing text and writing messages, and the exception type of the plugin and strainctl.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace strain::spank {

using Words = std::vector<std::string>;

// The error for a request that cannot work. Its message gives the cause and the remedy.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Splits at any of the separator characters, and drops empty pieces.
Words split(std::string_view text, std::string_view separators);
std::string join(const Words& words, std::string_view separator);
std::string join(const std::vector<int>& numbers, std::string_view separator);

// Parses a decimal number from `low` to `high`. Returns nothing if it is out of range or the text contains
// anything else.
std::optional<int> to_number(std::string_view text, int low = 0, int high = 2'000'000'000);

// Expands a list such as "0-3,8", in the order given. Returns nothing if the list is malformed or a number is
// not below `limit`.
std::optional<std::vector<int>> to_numbers(std::string_view list, int limit);

// Makes untrusted text safe for a message: it is quoted, kept on one line, and truncated if it is long.
std::string quote(std::string_view text);

// Returns text such as "1 task" or "2 tasks".
std::string count_of(size_t count, std::string_view noun);

std::optional<std::string> read_file(const std::string& path);

}  // namespace strain::spank
