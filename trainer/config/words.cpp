#include "trainer/config/words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t replace = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replace, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// As grad_accum does gradient_accumulation_steps: each of its words begins the name's word in that place.
bool abbreviates(std::string_view typed, std::string_view name) {
  const std::vector<std::string> starts = split(typed, '_'), words = split(name, '_');
  return starts.size() <= words.size() && std::equal(starts.begin(), starts.end(), words.begin(),
                                                     [](const std::string& start, const std::string& word) {
                                                       return word.starts_with(start);
                                                     });
}

}  // namespace

std::optional<double> to_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<double> to_number(std::string_view text, const Range& range) {
  const auto number = to_number(text);
  if (!number || *number < range.lowest || *number > range.highest) return std::nullopt;
  if (range.whole && *number != std::floor(*number)) return std::nullopt;
  return number;
}

std::optional<bool> to_boolean(std::string_view text) {
  const std::string word = ascii_lower_case(trimmed(text));
  for (const char* yes : {"true", "t", "yes", "y", "on", "1"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"false", "f", "no", "n", "off", "0"}) {
    if (word == no) return false;
  }
  return std::nullopt;
}

std::optional<Offload> to_offload(std::string_view text) {
  for (const Offload offload : {Offload::kNone, Offload::kCpu, Offload::kNvme}) {
    if (ascii_lower_case(trimmed(text)) == name_of(offload)) return offload;
  }
  return std::nullopt;
}

const char* name_of(Offload offload) {
  if (offload == Offload::kNone) return "none";
  return offload == Offload::kCpu ? "cpu" : "nvme";
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string excerpt(std::string_view text) {
  size_t size = std::min<size_t>(text.size(), 80);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;  // keep characters whole
  std::string line(text.substr(0, size));
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < 0x20 || c == 0x7F; }, '?');
  return size < text.size() ? line + "..." : line;
}

std::optional<std::string> likely_name(std::string_view typed, const std::vector<std::string>& names) {
  std::string word = ascii_lower_case(trimmed(typed).substr(0, 80));
  std::ranges::replace(word, '-', '_');
  std::optional<std::string> best;
  size_t least = std::min<size_t>(word.size() / 4, 3) + 2;
  for (const std::string& name : names) {
    const size_t distance = edit_distance(word, ascii_lower_case(name));
    if (distance < least && distance < word.size()) {
      least = distance;
      best = name;
    }
  }
  if (best || word.size() < 4) return best;
  const auto longer = std::ranges::find_if(names, [&](const std::string& name) {
    return name.find(word) != std::string::npos || abbreviates(word, name);
  });
  return longer == names.end() ? best : *longer;
}

}  // namespace strain::config
