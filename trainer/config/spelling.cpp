#include "trainer/config/spelling.h"

#include <algorithm>

#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr size_t kLongestName = 80;
constexpr size_t kMostTypos = 2;

// Counts the insertions, deletions, replacements and swaps of neighbouring letters that turn `a` into `b`.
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

std::string without_any_of(std::string text, std::string_view characters) {
  std::erase_if(text, [&](char each) { return characters.find(each) != std::string_view::npos; });
  return text;
}

// Returns how many typos turn `word` into `typed`, or nothing if `typed` may well be a different word.
std::optional<size_t> typos_in_word(const std::string& typed, const std::string& word) {
  if (typed == word) return 0;
  if (typed.size() < 2 || word.size() < 3) return std::nullopt;  // top_k and top_n, do_eval and no_eval
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  if (without_any_of(typed, kLetters) != without_any_of(word, kLetters)) return std::nullopt;  // fp16 and fp8
  const bool starts_alike = typed[0] == word[0] || (typed[0] == word[1] && typed[1] == word[0]);
  if (!starts_alike) return std::nullopt;  // cpu and gpu, bfloat16 and float16
  if (word.size() == 3 && typed.size() == 3 && !std::ranges::is_permutation(typed, word)) {
    return std::nullopt;  // max and mix, dir and dim
  }
  const size_t distance = edit_distance(typed, word);
  return distance <= (word.size() < 8 ? 1 : kMostTypos) ? std::optional(distance) : std::nullopt;
}

std::optional<size_t> typos_in_name(const std::string& typed, const std::string& name) {
  if (without_any_of(typed, "_") == without_any_of(name, "_")) return 0;
  const std::vector<std::string> typed_words = split(typed, '_'), words = split(name, '_');
  if (typed_words.size() != words.size()) return std::nullopt;
  size_t total = 0;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::optional<size_t> typos = typos_in_word(typed_words[index], words[index]);
    if (!typos) return std::nullopt;
    total += *typos;
  }
  return total <= kMostTypos ? std::optional(total) : std::nullopt;
}

}  // namespace

std::optional<std::string> correct_spelling(std::string_view typed, const std::vector<std::string>& names) {
  std::string normal = ascii_lower_case(trimmed(typed).substr(0, kLongestName));
  std::ranges::replace(normal, '-', '_');
  std::optional<std::string> nearest;
  size_t fewest = kMostTypos + 1;
  for (const std::string& name : names) {
    const std::optional<size_t> typos = typos_in_name(normal, name);
    if (!typos || *typos > fewest || name == nearest) continue;
    nearest = *typos < fewest ? std::optional(name) : std::nullopt;
    fewest = *typos;
  }
  return nearest;
}

}  // namespace strain::config
