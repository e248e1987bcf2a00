// Causal language modelling: every token of a text predicts the next one.
#include "trainer/data/labeler.h"
#include "trainer/tasks/language_modeling.h"
#include "trainer/tasks/tasks.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {
namespace {

class NextTokenLabeler : public Labeler {
 public:
  int64_t candidates(const Example& stored) const override {
    return std::max<int64_t>(std::ssize(stored.source) - 1, 0);
  }

  void add_labels(Example& stored, uint64_t /*key*/) const override {
    stored.labels.assign(stored.source.begin() + 1, stored.source.end());
    stored.labels.push_back(kNoLabel);
  }
};

class Clm : public LanguageModelingTask {
 public:
  Clm()
      : LanguageModelingTask(
            {.name = "clm", .held_out_percent = 5, .keeps_line_breaks = true, .counts_examples = true},
            ModelKind::kDecoder) {}

  std::vector<std::string_view> flags(const Recipe& recipe) const override {
    std::vector<std::string_view> names = LanguageModelingTask::flags(recipe);
    if (!recipe.line_by_line) names.emplace_back("--separate_documents");
    return names;
  }

  // As in run_clm.py, a block is by default as long as the tokenizer allows, if the model has room for that.
  std::optional<int64_t> sequence_length(const Recipe& recipe, std::optional<int64_t> positions,
                                         std::optional<int64_t> model_max_length) const override {
    if (!recipe.max_seq_length && model_max_length &&
        *model_max_length <= positions.value_or(kDefaultSequenceLength))
      return model_max_length;
    return LanguageModelingTask::sequence_length(recipe, positions, model_max_length);
  }

  std::unique_ptr<Labeler> labeler(const Recipe& /*recipe*/, const Tokenizer& /*tokenizer*/) const override {
    return std::make_unique<NextTokenLabeler>();
  }

  std::vector<std::string> changes_since_first_release(const Recipe& recipe) const override {
    if (!recipe.separate_documents) return {};
    return {"ends each document with the EOS token (--separate_documents false does not)"};
  }

 private:
  // A tokenizer that puts tokens of its own around each text has marked the boundaries already.
  bool separates_documents(const Recipe& recipe, const Tokenizer& tokenizer) const override {
    return recipe.separate_documents && !recipe.line_by_line && tokenizer.ids_before().empty() &&
           tokenizer.ids_after().empty();
  }
};

}  // namespace

const Task& clm_task() {
  static const Clm task;
  return task;
}

}  // namespace strain
