#pragma once

#include "trainer/tasks/task.h"

namespace strain {

// What masked and causal language modelling share. A record is one text, and the texts are joined and cut
// into blocks, as transformers' run_mlm.py and run_clm.py do.
class LanguageModelingTask : public Task {
 public:
  using Task::Task;

  std::vector<std::string_view> flags(const Recipe& recipe) const override;
  std::optional<int64_t> sequence_length(const Recipe& recipe, std::optional<int64_t> positions,
                                         std::optional<int64_t> model_max_length) const override;
  std::unique_ptr<Encoder> encoder(const Recipe& recipe, const Tokenizer& tokenizer) const override;
  std::string remedy_for_no_examples(const Recipe& recipe) const override;

 private:
  // Whether an EOS token goes after each document before the documents are joined.
  virtual bool separates_documents(const Recipe& /*recipe*/, const Tokenizer& /*tokenizer*/) const {
    return false;
  }
};

}  // namespace strain
