#include "trainer/metrics/rouge.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "trainer/metrics/stemmer.h"
#include "trainer/tokenizer/characters.h"

namespace strain {
namespace {

using Words = std::vector<int32_t>;
using WordIds = std::unordered_map<std::string, int32_t>;

struct Summary {
  Words words;
  std::vector<Words> lines;
};

// Splits the text into lower-case words, stems them, and numbers them so that equal words get equal ids.
Summary read_summary(std::string_view text, WordIds& word_ids) {
  Summary summary{.lines = {{}}};
  std::string word;
  for (const char byte : text::lowercase(text::repaired_utf8(text)) + ' ') {
    if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9')) {
      word += byte;
      continue;
    }
    if (!word.empty()) {
      const auto next = static_cast<int32_t>(word_ids.size());
      summary.words.push_back(
          word_ids.try_emplace(word.size() > 3 ? porter_stem(word) : word, next).first->second);
      summary.lines.back().push_back(summary.words.back());
      word.clear();
    }
    if (byte == '\n' && !summary.lines.back().empty()) summary.lines.emplace_back();
  }
  return summary;
}

double f_measure(int64_t hits, int64_t predicted, int64_t wanted) {
  if (hits == 0) return 0;
  const double precision = static_cast<double>(hits) / static_cast<double>(predicted);
  const double recall = static_cast<double>(hits) / static_cast<double>(wanted);
  return 2 * precision * recall / (precision + recall);
}

// Computes ROUGE-N. `n` must be 1 or 2, because an n-gram is identified by its first and last word.
double rouge_n(const Words& predicted, const Words& wanted, int64_t n) {
  std::map<std::pair<int32_t, int32_t>, int64_t> unmatched;
  for (size_t end = n; end <= wanted.size(); ++end) ++unmatched[{wanted[end - n], wanted[end - 1]}];
  int64_t hits = 0;
  for (size_t end = n; end <= predicted.size(); ++end) {
    if (unmatched[{predicted[end - n], predicted[end - 1]}]-- > 0) ++hits;
  }
  return f_measure(hits, std::ssize(predicted) - n + 1, std::ssize(wanted) - n + 1);
}

// Marks the words of `wanted` that belong to a longest common subsequence (LCS). If there are several, it
// picks the same one as rouge-score does.
void mark_lcs(const Words& predicted, const Words& wanted, std::vector<bool>& marks) {
  const size_t width = predicted.size();
  std::vector<bool> skips_predicted(wanted.size() * width);
  std::vector<int32_t> above(width + 1), row(width + 1);
  for (size_t i = 0; i < wanted.size(); ++i) {
    for (size_t j = 0; j < width; ++j) {
      row[j + 1] = wanted[i] == predicted[j] ? above[j] + 1 : std::max(row[j], above[j + 1]);
      skips_predicted[i * width + j] = row[j] > above[j + 1];
    }
    row.swap(above);
  }
  for (size_t i = wanted.size(), j = width; i > 0 && j > 0;) {
    if (wanted[i - 1] == predicted[j - 1]) {
      marks[--i] = true;
      --j;
    } else {
      --(skips_predicted[(i - 1) * width + j - 1] ? j : i);
    }
  }
}

double rouge_l(const Words& predicted, const Words& wanted) {
  std::vector<bool> marks(wanted.size());
  mark_lcs(predicted, wanted, marks);
  return f_measure(std::count(marks.begin(), marks.end(), true), std::ssize(predicted), std::ssize(wanted));
}

// Each reference sentence is matched against every predicted sentence, but a predicted word counts only once.
double rouge_l_sum(const Summary& predicted, const Summary& wanted) {
  std::unordered_map<int32_t, int64_t> unused;
  for (const int32_t word : predicted.words) ++unused[word];
  int64_t hits = 0;
  for (const Words& line : wanted.lines) {
    std::vector<bool> marks(line.size());
    for (const Words& other : predicted.lines) mark_lcs(other, line, marks);
    for (size_t i = 0; i < line.size(); ++i) {
      if (marks[i] && unused[line[i]]-- > 0) ++hits;
    }
  }
  return f_measure(hits, std::ssize(predicted.words), std::ssize(wanted.words));
}

bool ends_sentence(std::string_view word) {
  constexpr std::array<std::string_view, 33> kAbbreviations{
      "mr",  "mrs", "ms",  "dr",  "prof", "st",  "jr",  "sr",  "gen",  "gov", "sen",
      "rep", "rev", "lt",  "col", "sgt",  "inc", "co",  "ltd", "corp", "vs",  "jan",
      "feb", "aug", "sep", "oct", "sept", "nov", "dec", "mt",  "ft",   "al",  "fig"};
  word = word.substr(0, word.find_last_not_of("\"')]") + 1);
  if (word.ends_with('?') || word.ends_with('!')) return true;
  if (!word.ends_with('.')) return false;
  word.remove_suffix(1);
  word.remove_prefix(std::min(word.find_first_not_of("\"'(["), word.size()));
  const std::string lower = text::lowercase(text::repaired_utf8(word));
  const char last = lower.empty() ? ' ' : lower.back();
  const bool is_initial = last >= 'a' && last <= 'z' && (lower.size() == 1 || lower[lower.size() - 2] == '.');
  return !is_initial && last != '.' && std::ranges::find(kAbbreviations, lower) == kAbbreviations.end();
}

}  // namespace

Rouge rouge(std::string_view prediction, std::string_view reference) {
  WordIds word_ids;
  const Summary predicted = read_summary(prediction, word_ids);
  const Summary wanted = read_summary(reference, word_ids);
  return {rouge_n(predicted.words, wanted.words, 1), rouge_n(predicted.words, wanted.words, 2),
          rouge_l(predicted.words, wanted.words), rouge_l_sum(predicted, wanted)};
}

std::string one_sentence_a_line(std::string_view text) {
  std::string result(text);
  for (size_t start = 0, end = 0; (end = text.find_first_of(" \n", start)) != std::string::npos;
       start = end + 1) {
    if (ends_sentence(text.substr(start, end - start))) result[end] = '\n';
  }
  return result;
}

}  // namespace strain
