#include "trainer/metrics/translation_scores.h"

#include <nlohmann/json.hpp>
#include <random>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {
namespace {

using Corpus = std::vector<std::array<std::string, 2>>;

// A reference is its translation with some parts changed, so that long n-grams match too.
Corpus random_corpus(std::mt19937& generator) {
  std::vector<std::string> parts{"the ",  "The ",   "cat ", "a",    "Straße", "한국어",   "😀",      "3",
                                 "14",    "٣",      ".",    ",",    "-",      "'",        " ",      " ",
                                 "\n",    "-\n",    "\t",   "\x1f", "\u00a0", "\u0085",   "\u3000", "\u200b",
                                 "&amp;", "&quot;", "&lt;", "&gt;", "lt;",    "<skipped>"};
  if (generator() % 2 == 0) {
    for (char letter = '!'; letter <= '~'; ++letter) parts.emplace_back(1, letter);
  }
  Corpus corpus(1 + generator() % 4);
  const size_t most_parts = generator() % 2 == 0 ? 8 : 40;
  for (auto& [translation, reference] : corpus) {
    for (size_t left = generator() % most_parts; left > 0; --left) {
      const std::string& part = parts[generator() % parts.size()];
      if (generator() % 8 != 0) translation += part;
      if (generator() % 8 != 0) reference += part;
    }
  }
  return corpus;
}

template <class Counts>
Counts summed(const Corpus& corpus, Counts (*count)(std::string_view, std::string_view)) {
  Counts sums{};
  for (const auto& [translation, reference] : corpus)
    std::ranges::transform(sums, count(translation, reference), sums.begin(), std::plus());
  return sums;
}

TEST_CASE("BLEU and chrF equal sacreBLEU's on random corpora") {
  std::mt19937 generator(0);
  std::vector<Corpus> corpora{
      {{"", ""}}, {{"", "a b"}}, {{"a b", ""}}, {{"a b c d e", "a b c d e"}}, {{"a b c d", "e f g h"}}};
  while (corpora.size() < 2000) corpora.push_back(random_corpus(generator));
  const Command oracle{python(), "-B", source_dir() / "tests/unit/metrics/sacrebleu_oracle.py"};
  const auto expected = nlohmann::json::parse(run_ok(oracle, {.input = nlohmann::json(corpora).dump()}).out);

  int partly_right = 0;
  for (size_t i = 0; i < corpora.size(); ++i) {
    INFO(nlohmann::json(corpora[i]).dump());
    const double wanted_bleu = expected[i][0], wanted_chrf = expected[i][1];
    // Only the order of a few operations in fp64 differs.
    REQUIRE(bleu(summed(corpora[i], bleu_counts)) == Approx(wanted_bleu).epsilon(1e-13));
    REQUIRE(chrf(summed(corpora[i], chrf_counts)) == Approx(wanted_chrf).epsilon(1e-13));
    partly_right += wanted_bleu > 1 && wanted_bleu < 99 ? 1 : 0;
  }
  CHECK(partly_right > 1000);
}

}  // namespace
}  // namespace strain::test
