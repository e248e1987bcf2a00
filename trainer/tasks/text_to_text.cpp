#include "trainer/tasks/text_to_text.h"

#include "runtime/error.h"
#include "trainer/generate/generate.h"
#include "trainer/io/unicode.h"
#include "trainer/kernels/random.h"

namespace strain {

std::string TextToTextEncoder::text_settings() const {
  return fmt::format("{:?} {} {}", recipe.source_prefix, recipe.max_source_length, recipe.max_target_length);
}

void TextToTextEncoder::encode_texts(const std::string& source, const std::string& target,
                                     Encoded& result) const {
  if (without_leading_space(source).empty() || without_leading_space(target).empty()) {
    result.record_notes.push_back(
        {kLeftOut, fmt::format("records for an empty text or {}", target_name_.one)});
    return;
  }
  const auto tokens_of = [&](const std::string& words, int64_t limit, std::string_view what,
                             const char* flag) {
    Encoding encoding = tokenizer_.encode_truncated(words, limit);
    if (encoding.ids.empty()) throw Error("a text gives no tokens. Use a tokenizer that adds an end token.");
    if (encoding.was_truncated)
      result.record_notes.push_back({"cut", fmt::format("{} to {} tokens ({})", what, limit, flag)});
    return std::move(encoding.ids);
  };
  result.examples.push_back(
      {tokens_of(recipe.source_prefix + source, recipe.max_source_length, "texts", "--max_source_length"),
       tokens_of(target, recipe.max_target_length, target_name_.many,
                 recipe.val_max_target_length ? "--val_max_target_length" : "--max_target_length")});
}

std::vector<std::string_view> TextToTextTask::flags(const Recipe& /*recipe*/) const {
  return {"--source_prefix", "--max_source_length", "--max_target_length", "--val_max_target_length"};
}

void TextToTextTask::check(const Recipe& recipe) const {
  if (!recipe.max_seq_length) return;
  throw Error("--max_seq_length is not for {}. Give --max_source_length and --max_target_length.",
              traits.name);
}

std::optional<int64_t> TextToTextTask::sequence_length(const Recipe& /*recipe*/,
                                                       std::optional<int64_t> /*positions*/,
                                                       std::optional<int64_t> /*model_max_length*/) const {
  return std::nullopt;
}

Recipe TextToTextTask::recipe_for(const Selection& records, Recipe recipe) const {
  if (!records.is_held_out) recipe.val_max_target_length.reset();
  recipe.max_target_length = recipe.val_max_target_length.value_or(recipe.max_target_length);
  return recipe;
}

std::string TextToTextTask::describe(const Recipe& recipe) const {
  return fmt::format("{} + {} tokens, prefix \"{}\"", recipe.max_source_length, recipe.max_target_length,
                     recipe.source_prefix);
}

// The default length is that of transformers' run_summarization.py and run_translation.py. It counts the
// start token.
std::optional<DecodingChoices> TextToTextTask::decoding_choices(const Recipe& recipe,
                                                                const EvaluationFlags& flags) const {
  if (flags.predict_with_generate != true) return std::nullopt;
  DecodingChoices choices = flags.decoding;
  choices.max_length = choices.max_length.value_or(
      std::max<int64_t>(2, recipe.val_max_target_length.value_or(recipe.max_target_length)));
  return choices;
}

Scores TextToTextTask::score_generated(const EvaluationPass& pass, const Decoding& decoding,
                                       const Tokenizer& tokenizer) const {
  // A rank may have no examples, and must still add as many sums as the others. The last counts the tokens.
  std::vector<double> sums(compare("", "").size() + 1);
  pass.for_each_batch([&](std::span<const int64_t> records) {
    TokenLists sources, references;
    std::vector<uint64_t> sampling_keys;
    for (const int64_t record : records) {
      Example example = pass.data.example(record, pass.seed);
      sources.push_back(std::move(example.source));
      references.push_back(std::move(example.target));
      sampling_keys.push_back(derive(pass.seed, record));
    }
    const TokenLists generated = continue_prompts(pass.inference, decoding, sources, sampling_keys);
    for (size_t i = 0; i < generated.size(); ++i) {
      std::vector<double> terms =
          compare(tokenizer.readable(generated[i]), tokenizer.readable(references[i]));
      terms.push_back(static_cast<double>(generated[i].size()));
      std::ranges::transform(sums, terms, sums.begin(), std::plus());
    }
  });
  const std::vector<double> totals = pass.inference.sum(sums);
  const auto example_count = static_cast<double>(pass.example_count);
  Scores scores = scores_of(std::span(totals).first(totals.size() - 1), example_count);
  scores.emplace_back("gen_len", totals.back() / example_count);
  return scores;
}

}  // namespace strain
