#include "trainer/metrics/rouge.h"

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/metrics/stemmer.h"

namespace strain::test {
namespace {

using nlohmann::json;

void check_against_rouge_score(const json& pairs, const std::vector<std::string>& words) {
  const Command oracle{python(), "-B", source_dir() / "tests/unit/metrics/oracle.py"};
  const json question{{"pairs", pairs}, {"words", words}};
  const json expected =
      json::parse(run_ok(oracle, {.input = question.dump(), .deadline = std::chrono::seconds(1500)}).out);
  for (size_t i = 0; i < pairs.size(); ++i) {
    INFO(pairs[i].dump());
    const Rouge found = rouge(pairs[i][0].get<std::string>(), pairs[i][1].get<std::string>());
    const std::vector<double> wanted = expected["scores"][i];
    REQUIRE_THAT((std::vector{found.rouge1, found.rouge2, found.rougeL, found.rougeLsum}),
                 Catch::Matchers::Approx(wanted).epsilon(1e-14));
  }
  for (size_t i = 0; i < words.size(); ++i)
    REQUIRE(porter_stem(words[i]) == expected["stems"][i].get<std::string>());
}

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

TEST_CASE("ROUGE and its stems equal those of rouge-score") {
  std::mt19937 generator(0);
  const auto draw = [&](const std::vector<std::string>& parts, size_t max_parts) {
    std::string text;
    for (size_t left = generator() % (max_parts + 1); left > 0; --left)
      text += parts[generator() % parts.size()];
    return text;
  };
  const std::vector<std::string> parts{"the ",      "The ", "cats ", "cat ",    "was ",  "wa ",
                                       "running, ", "runs", "\n",    "a ",      "naïve", "İ",
                                       "\u212A",    "3.5 ", "_",     "한국어 ", "\r\n"};
  json pairs;
  for (int i = 0; i < 1000; ++i) pairs.push_back(json::array({draw(parts, 30), draw(parts, 30)}));

  const auto letters = words_of("a e i o u y y b l s t w x z n ll tt zz at bl iz 4");
  const auto suffixes = words_of(
      "s ies sses ied eed ed ing y e ly ational tional enci anci izer bli alli entli eli ousli ization ation "
      "ator "
      "alism iveness fulness ousness aliti iviti biliti fulli logi logy icate ative alize iciti ical ful "
      "ness al "
      "ance ence er ic able ible ant ement ment ent ion ou ism ate iti ous ive ize");
  std::vector<std::string> words =
      words_of("skies dying lying tying news innings outing cannings howe exceed succeed");
  while (words.size() < 30'000) {
    const std::string start = draw(letters, 6);
    if (std::string word = start + draw(suffixes, 2); word.size() > 3) words.push_back(std::move(word));
  }
  check_against_rouge_score(pairs, words);
}

TEST_CASE("ROUGE equals that of rouge-score on real summaries", "[full]") {
  std::istringstream lines(contents(corpus_dir() / "text/summarization/cnndm-specbench.jsonl"));
  json pairs;
  for (std::string line; std::getline(lines, line);) {
    const json record = json::parse(line);
    pairs.push_back(
        json::array({one_sentence_a_line(record["article"].get<std::string>()), record["highlights"]}));
  }
  REQUIRE(pairs.size() == 80);
  check_against_rouge_score(pairs, {});
}

TEST_CASE("a sentence ends at its final punctuation, but not at an initial or an abbreviation") {
  CHECK(
      one_sentence_a_line("Mr. J. Doe paid 3.5 in the U.S. today . \"Why?\" he asked. No... really! End.") ==
      "Mr. J. Doe paid 3.5 in the U.S. today .\n\"Why?\"\nhe asked.\nNo... really!\nEnd.");
  CHECK(one_sentence_a_line("").empty());
}

}  // namespace
}  // namespace strain::test
