// Translation: an encoder-decoder learns to write a record's text in one language from that in another.
#include "runtime/error.h"
#include "trainer/data/columns/languages.h"
#include "trainer/metrics/translation_scores.h"
#include "trainer/tasks/tasks.h"
#include "trainer/tasks/text_to_text.h"

namespace strain {
namespace {

class TranslationEncoder : public TextToTextEncoder {
 public:
  TranslationEncoder(const Recipe& its_recipe, const Tokenizer& tokenizer)
      : TextToTextEncoder(its_recipe, tokenizer, {"translation", "translations"}),
        source_{its_recipe.source_lang, "--source_lang"},
        target_{its_recipe.target_lang, "--target_lang"} {}

  ReadingHints hints() const override {
    std::vector<std::string> columns{kTranslationColumn};
    for (const LanguageColumn* language : {&source_, &target_})
      std::ranges::copy(language->names(), std::back_inserter(columns));
    return {columns};
  }

  std::string settings() const override {
    return fmt::format("translation {:?} {:?} {}", source_.code, target_.code, text_settings());
  }

  Encoded encode(const Record& record) const override {
    Encoded result;
    const std::string source = source_.read(record, result.record_notes).value_or("");
    const std::string target = target_.read(record, result.record_notes).value_or("");
    encode_texts(source, target, result);
    return result;
  }

 private:
  LanguageColumn source_, target_;
};

class Translation : public TextToTextTask {
 public:
  Translation() : TextToTextTask("translation") {}

  std::vector<std::string_view> flags(const Recipe& recipe) const override {
    std::vector<std::string_view> all = TextToTextTask::flags(recipe);
    all.insert(all.end(), {"--source_lang", "--target_lang"});
    return all;
  }

  void check(const Recipe& recipe) const override {
    if (recipe.source_lang.empty() || recipe.target_lang.empty() || recipe.source_lang == recipe.target_lang)
      throw Error("--task translation needs two languages, as in --source_lang en --target_lang de.");
    TextToTextTask::check(recipe);
  }

  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return std::make_unique<TranslationEncoder>(recipe, tokenizer);
  }

  std::string remedy_for_no_examples(const Recipe& /*recipe*/) const override {
    return "Check the file, --source_lang and --target_lang";
  }

  std::string describe(const Recipe& recipe) const override {
    return fmt::format("{} to {}, {}", recipe.source_lang, recipe.target_lang,
                       TextToTextTask::describe(recipe));
  }

 private:
  std::vector<double> compare(std::string_view generated, std::string_view reference) const override {
    const BleuCounts words = bleu_counts(generated, reference);
    const ChrfCounts characters = chrf_counts(generated, reference);
    std::vector<double> counts(words.begin(), words.end());
    counts.insert(counts.end(), characters.begin(), characters.end());
    return counts;
  }

  Scores scores_of(std::span<const double> sums, double /*example_count*/) const override {
    return {{"bleu", bleu(sums.first<3 * kBleuOrders>())}, {"chrf", chrf(sums.last<3 * kChrfOrders>())}};
  }
};

}  // namespace

const Task& translation_task() {
  static const Translation task;
  return task;
}

}  // namespace strain
