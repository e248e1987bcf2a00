// What summarization and translation share: an encoder-decoder learns to write one text of a record from
// another.
#pragma once

#include "trainer/data/encoder.h"
#include "trainer/tasks/task.h"

namespace strain {

// Turns a source and a target into an example, each cut to its limit.
class TextToTextEncoder : public Encoder {
 protected:
  // The words for a target in the user's notes, such as "summary" and "summaries".
  struct TargetName {
    std::string_view one, many;
  };

  TextToTextEncoder(const Recipe& its_recipe, const Tokenizer& tokenizer, TargetName target_name)
      : recipe(its_recipe), tokenizer_(tokenizer), target_name_(target_name) {}

  // Returns the part of settings() that does not name columns.
  std::string text_settings() const;

  // Adds the example to `result`, or a note if either text is blank.
  void encode_texts(const std::string& source, const std::string& target, Encoded& result) const;

  const Recipe recipe;

 private:
  const Tokenizer& tokenizer_;
  TargetName target_name_;
};

class TextToTextTask : public Task {
 public:
  explicit TextToTextTask(std::string_view name)
      : Task({.name = name, .generates_text = true}, ModelKind::kEncoderDecoder) {}

  std::vector<std::string_view> flags(const Recipe& recipe) const override;
  void check(const Recipe& recipe) const override;
  std::optional<int64_t> sequence_length(const Recipe& recipe, std::optional<int64_t> positions,
                                         std::optional<int64_t> model_max_length) const override;
  Recipe recipe_for(const Selection& records, Recipe recipe) const override;
  std::string describe(const Recipe& recipe) const override;
  std::optional<DecodingChoices> decoding_choices(const Recipe& recipe,
                                                  const EvaluationFlags& flags) const override;

  // The scores are those of scores_of(), and then "gen_len", the mean number of generated tokens.
  Scores score_generated(const EvaluationPass& pass, const Decoding& decoding,
                         const Tokenizer& tokenizer) const override;

 private:
  // Returns the numbers that one example adds to the sums. There must be equally many for any texts.
  virtual std::vector<double> compare(std::string_view generated, std::string_view reference) const = 0;

  // Turns the sums over all examples on all ranks into scores.
  virtual Scores scores_of(std::span<const double> sums, double example_count) const = 0;
};

}  // namespace strain
