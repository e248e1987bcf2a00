#include "trainer/metrics/stemmer.h"

#include <algorithm>
#include <span>
#include <string_view>

namespace strain {
namespace {

struct Rule {
  std::string_view from, to;
};

// clang-format off
constexpr Rule kIrregular[]{
    {"sky", "sky"}, {"skies", "sky"}, {"dying", "die"}, {"lying", "lie"}, {"tying", "tie"}, {"news", "news"},
    {"inning", "inning"}, {"innings", "inning"}, {"outing", "outing"}, {"outings", "outing"}, {"canning", "canning"},
    {"cannings", "canning"}, {"howe", "howe"}, {"proceed", "proceed"}, {"exceed", "exceed"}, {"succeed", "succeed"}};
constexpr Rule kPlurals[]{{"sses", "ss"}, {"ies", "i"}, {"ss", "ss"}, {"s", ""}};
constexpr Rule kDoubleSuffixes[]{
    {"ational", "ate"}, {"tional", "tion"}, {"enci", "ence"}, {"anci", "ance"}, {"izer", "ize"}, {"bli", "ble"},
    {"entli", "ent"}, {"eli", "e"}, {"ousli", "ous"}, {"ization", "ize"}, {"ation", "ate"}, {"ator", "ate"},
    {"alism", "al"}, {"iveness", "ive"}, {"fulness", "ful"}, {"ousness", "ous"}, {"aliti", "al"}, {"iviti", "ive"},
    {"biliti", "ble"}, {"fulli", "ful"}};
constexpr Rule kDerivations[]{
    {"icate", "ic"}, {"ative", ""}, {"alize", "al"}, {"iciti", "ic"}, {"ical", "ic"}, {"ful", ""}, {"ness", ""}};
constexpr Rule kEndings[]{
    {"al"}, {"ance"}, {"ence"}, {"er"}, {"ic"}, {"able"}, {"ible"}, {"ant"}, {"ement"}, {"ment"}, {"ent"}, {"ou"},
    {"ism"}, {"ate"}, {"iti"}, {"ous"}, {"ive"}, {"ize"}};
// clang-format on

// Returns 'c' for each consonant and 'v' for each vowel. A y that follows a consonant counts as a vowel.
std::string vowel_pattern(std::string_view word) {
  std::string pattern;
  for (const char letter : word) {
    const bool is_vowel =
        letter == 'y' ? pattern.ends_with('c') : std::string_view("aeiou").find(letter) != std::string::npos;
    pattern += is_vowel ? 'v' : 'c';
  }
  return pattern;
}

// Returns Porter's measure m, the number of vowel-consonant sequences, ignoring the last `cut` letters.
int measure(std::string_view word, size_t cut) {
  const std::string pattern = vowel_pattern(word.substr(0, word.size() - cut));
  int count = 0;
  for (size_t i = 1; i < pattern.size(); ++i) count += pattern[i - 1] == 'v' && pattern[i] == 'c' ? 1 : 0;
  return count;
}

// Returns whether the stem is a single short syllable, which may have lost a final e: "hop", but not "hoop".
bool is_short(std::string_view word) {
  const std::string pattern = vowel_pattern(word);
  return measure(word, 0) == 1 &&
         (pattern == "vc" ||
          (pattern.ends_with("cvc") && std::string_view("wxy").find(word.back()) == word.npos));
}

// Applies the first rule whose suffix matches, provided that the remaining stem has at least `min_measure`.
// Later rules are not tried.
void apply_first(std::span<const Rule> rules, int min_measure, std::string& word) {
  const auto rule = std::ranges::find_if(rules, [&](const Rule& each) { return word.ends_with(each.from); });
  if (rule == rules.end() || measure(word, rule->from.size()) < min_measure) return;
  word.replace(word.size() - rule->from.size(), rule->from.size(), rule->to);
}

void remove_tense(std::string& word) {
  if (word.ends_with("ied")) return word.resize(word.size() - (word.size() == 4 ? 1 : 2));
  if (word.ends_with("eed")) return word.resize(word.size() - (measure(word, 3) > 0 ? 1 : 0));
  if (!word.ends_with("ed") && !word.ends_with("ing")) return;
  const size_t kept = word.size() - (word.ends_with("ed") ? 2 : 3);
  if (vowel_pattern(word).find('v') >= kept) return;
  word.resize(kept);
  if (kept >= 2 && word.back() == word[kept - 2] && vowel_pattern(word).back() == 'c') {
    if (word.back() != 'l' && word.back() != 's' && word.back() != 'z') word.pop_back();
  } else if (word.ends_with("at") || word.ends_with("bl") || word.ends_with("iz") || is_short(word)) {
    word += 'e';
  }
}

}  // namespace

std::string porter_stem(std::string word) {
  const Rule* const irregular = std::ranges::find(kIrregular, word, &Rule::from);
  if (irregular != std::end(kIrregular)) return std::string(irregular->to);
  word.size() == 4 && word.ends_with("ies") ? word.pop_back() : apply_first(kPlurals, 0, word);
  remove_tense(word);
  if (word.size() > 2 && word.back() == 'y' && vowel_pattern(word)[word.size() - 2] == 'c') word.back() = 'i';

  if (word.ends_with("alli") && measure(word, 4) > 0) word.resize(word.size() - 2);
  word.ends_with("logi") && measure(word, 3) > 0 ? word.pop_back() : apply_first(kDoubleSuffixes, 1, word);
  apply_first(kDerivations, 1, word);
  const bool ends_in_ion = word.ends_with("sion") || word.ends_with("tion");
  ends_in_ion&& measure(word, 3) > 1 ? word.resize(word.size() - 3) : apply_first(kEndings, 2, word);

  if (word.ends_with('e') && measure(word, 1) > 0 && !is_short(word.substr(0, word.size() - 1)))
    word.pop_back();
  if (word.ends_with("ll") && measure(word, 1) > 1) word.pop_back();
  return word;
}

}  // namespace strain
