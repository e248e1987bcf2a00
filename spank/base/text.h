// Parsing and wording that the plugin and strainctl share.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace strain::spank {

using Words = std::vector<std::string>;

// Something that cannot work. The text names the cause and the remedy.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The non-empty pieces between any of the separators.
Words split(std::string_view text, std::string_view separators);
std::string join(const Words& words, std::string_view separator);
std::string join(const std::vector<int>& numbers, std::string_view separator);

// A decimal number from `low` to `high`, with nothing around it.
std::optional<int> to_number(std::string_view text, int low = 0, int high = 2'000'000'000);

// The numbers of a list such as "0-3,8", in the order given, each below `limit`.
std::optional<std::vector<int>> to_numbers(std::string_view list, int limit);

// Someone's text, fit for a message: in quotes, on one line, and cut short if it is long.
std::string quote(std::string_view text);

// "1 task", "2 tasks".
std::string count_of(size_t count, std::string_view noun);

std::optional<std::string> read_file(const std::string& path);

}  // namespace strain::spank
