#include "trainer/config/words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "trainer/io/unicode.h"

namespace strain::config {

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

std::string join_as_prose(std::vector<std::string> parts, std::string_view conjunction) {
  if (parts.size() < 2) return join(parts);
  const std::string last = std::move(parts.back());
  parts.pop_back();
  return fmt::format("{} {} {}", join(parts), conjunction, last);
}

std::string stage_text(const ZeroSettings& zero) {
  if (!zero.shard_size) return std::to_string(zero.stage);
  return fmt::format("{} in groups of {} rank{}", zero.stage, *zero.shard_size,
                     zero.shard_size == 1 ? "" : "s");
}

}  // namespace strain::config
