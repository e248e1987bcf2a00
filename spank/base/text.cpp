#include "spank/base/text.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "posix/descriptor.h"

namespace strain::spank {

Words split(std::string_view text, std::string_view separators) {
  Words words;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

std::string join(const Words& words, std::string_view separator) {
  std::string text;
  for (const auto& word : words) text.append(&word == words.data() ? "" : separator).append(word);
  return text;
}

std::string join(const std::vector<int>& numbers, std::string_view separator) {
  Words words;
  for (const int number : numbers) words.push_back(std::to_string(number));
  return join(words, separator);
}

std::optional<int> to_number(std::string_view text, int low, int high) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < low || number > high) return std::nullopt;
  return number;
}

std::optional<std::vector<int>> to_numbers(std::string_view list, int limit) {
  std::vector<int> numbers;
  for (const auto& range : split(list, ",")) {
    const size_t dash = range.find('-');
    const auto first = to_number(range.substr(0, dash), 0, limit - 1);
    const auto last = dash == std::string::npos ? first : to_number(range.substr(dash + 1), 0, limit - 1);
    if (!first || !last || *first > *last || std::ssize(numbers) > limit) return std::nullopt;
    for (int number = *first; number <= *last; ++number) numbers.push_back(number);
  }
  return numbers;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return "'" + shown + (text.size() > kLongest ? "...'" : "'");
}

std::string count_of(size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::optional<std::string> read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.read_to_end();
}

}  // namespace strain::spank
