#include "trainer/metrics/translation_scores.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Pieces = std::vector<std::string_view>;

// Python also counts the four ASCII separators as white space.
bool is_python_space(std::string_view character) {
  const Character first = first_character(character);
  return first.bytes > 0 && (is_space(first.code) || (first.code >= 0x1c && first.code <= 0x1f));
}

Pieces characters_of(std::string_view text) {
  Pieces characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size()))
    characters.push_back(text.substr(0, std::max<size_t>(1, first_character(text).bytes)));
  return characters;
}

// Works like Python's str.split().
Pieces split_at_spaces(std::string_view text) {
  Pieces words;
  bool is_in_word = false;
  for (const std::string_view character : characters_of(text)) {
    const bool continues = std::exchange(is_in_word, !is_python_space(character));
    if (!is_in_word) continue;
    if (!continues) words.emplace_back(character.data(), 0);
    words.back() = {words.back().data(), words.back().size() + character.size()};
  }
  return words;
}

std::string with_replaced(std::string_view text, std::string_view old, std::string_view replacement) {
  std::string result;
  for (size_t at = text.find(old); at != std::string_view::npos; at = text.find(old)) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + old.size());
  }
  return result.append(text);
}

// Puts spaces around one of each two adjacent bytes that `match`: the second, unless `around_first`. As in a
// regular expression's substitution, the pairs do not overlap.
std::string with_pairs_spaced(std::string_view text, bool around_first, bool (*match)(char, char)) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i + 1 == text.size() || !match(text[i], text[i + 1])) {
      result += text[i];
      continue;
    }
    const char first = text[i], second = text[++i];
    result += around_first ? std::string{' ', first, ' ', second} : std::string{first, ' ', second, ' '};
  }
  return result;
}

bool is_ascii_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_point_or_comma(char letter) { return letter == '.' || letter == ','; }

// Returns the text with spaces between the tokens of mteval-v13a.
std::string tokenized_13a(std::string_view given) {
  const Pieces words = split_at_spaces(given);
  if (words.empty()) return "";
  std::string text(given.data(), words.back().data() + words.back().size());
  constexpr std::pair<const char*, const char*> kReplacements[] = {
      {"<skipped>", ""}, {"-\n", ""}, {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}};
  for (const auto& [old, replacement] : kReplacements) text = with_replaced(text, old, replacement);

  constexpr std::string_view kSymbols = R"( !"#$%&()*+/:;<=>?@[\]^_`{|}~)";
  std::string spaced = " ";
  for (const char letter : text)
    spaced +=
        kSymbols.find(letter) == std::string_view::npos ? std::string{letter} : std::string{' ', letter, ' '};
  spaced += ' ';
  // A point or a comma stays attached only between digits, and a dash is split off after a digit.
  spaced = with_pairs_spaced(spaced, false,
                             [](char a, char b) { return !is_ascii_digit(a) && is_point_or_comma(b); });
  spaced = with_pairs_spaced(spaced, true,
                             [](char a, char b) { return is_point_or_comma(a) && !is_ascii_digit(b); });
  return with_pairs_spaced(spaced, false, [](char a, char b) { return is_ascii_digit(a) && b == '-'; });
}

// Each n-gram is its pieces, with a space after each.
std::vector<std::string> sorted_ngrams(const Pieces& pieces, size_t order) {
  std::vector<std::string> ngrams(pieces.size() < order ? 0 : pieces.size() - order + 1);
  for (size_t first = 0; first < ngrams.size(); ++first) {
    for (const std::string_view piece : std::span(pieces).subspan(first, order))
      ngrams[first].append(piece) += ' ';
  }
  std::ranges::sort(ngrams);
  return ngrams;
}

template <size_t kOrders>
std::array<double, 3 * kOrders> count_ngrams(const Pieces& translation, const Pieces& reference) {
  std::array<double, 3 * kOrders> counts{};
  for (size_t n = 0; n < kOrders; ++n) {
    const auto written = sorted_ngrams(translation, n + 1), wanted = sorted_ngrams(reference, n + 1);
    std::vector<std::string_view> shared;
    std::ranges::set_intersection(written, wanted, std::back_inserter(shared));
    counts[3 * n] = static_cast<double>(written.size());
    counts[3 * n + 1] = static_cast<double>(wanted.size());
    counts[3 * n + 2] = static_cast<double>(shared.size());
  }
  return counts;
}

}  // namespace

BleuCounts bleu_counts(std::string_view translation, std::string_view reference) {
  return count_ngrams<kBleuOrders>(split_at_spaces(tokenized_13a(translation)),
                                   split_at_spaces(tokenized_13a(reference)));
}

ChrfCounts chrf_counts(std::string_view translation, std::string_view reference) {
  Pieces written = characters_of(translation), wanted = characters_of(reference);
  std::erase_if(written, is_python_space);
  std::erase_if(wanted, is_python_space);
  ChrfCounts counts = count_ngrams<kChrfOrders>(written, wanted);
  // An order for which the reference is too short does not count against the translation.
  for (size_t n = wanted.size(); n < kChrfOrders; ++n) counts[3 * n] = 0;
  return counts;
}

double bleu(std::span<const double, 3 * kBleuOrders> counts) {
  if (counts[2] == 0) return 0;
  double log_precisions = 0, smoothed = 1;
  for (size_t n = 0; n < kBleuOrders; ++n) {
    const double written = counts[3 * n], shared = counts[3 * n + 2];
    if (written == 0) return 0;
    if (shared == 0) smoothed /= 2;
    log_precisions += std::log(100 * (shared == 0 ? smoothed : shared) / written);
  }
  const double brevity_penalty = std::exp(std::min(0.0, 1 - counts[1] / counts[0]));
  return brevity_penalty * std::exp(log_precisions / kBleuOrders);
}

double chrf(std::span<const double, 3 * kChrfOrders> counts) {
  constexpr double kBetaSquared = 4;
  double precision = 0, recall = 0, orders = 0;
  for (size_t n = 0; n < kChrfOrders; ++n) {
    const double written = counts[3 * n], wanted = counts[3 * n + 1], shared = counts[3 * n + 2];
    if (written == 0 || wanted == 0) continue;
    precision += shared / written;
    recall += shared / wanted;
    ++orders;
  }
  if (precision == 0) return 0;
  return 100 * (1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall) / orders;
}

}  // namespace strain
