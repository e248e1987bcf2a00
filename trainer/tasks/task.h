// A task is what a model learns from some records. Each task is one file in this folder, which owns its
// examples, its head and loss, and its metrics. No other code asks which task it is.
#pragma once

#include "trainer/config/flags.h"
#include "trainer/data/task_rules.h"
#include "trainer/generate/decoding.h"
#include "trainer/models/loss.h"
#include "trainer/models/model.h"
#include "trainer/tasks/evaluation_pass.h"

namespace strain {

class Task : public TaskRules {
 public:
  Task(const TaskTraits& its_traits, ModelKind its_model_kind)
      : TaskRules(its_traits), model_kind(its_model_kind) {}

  // Returns what training computes from the model's final hidden states: a head, and a loss of its output.
  // The default is the language-model head with the mean cross-entropy of the labels.
  virtual Loss loss() const { return mean_cross_entropy; }

  // Scores the model on held-out examples. The first score is "loss". Every rank must call it, and all get
  // the same result. The default scores are the mean cross-entropy, the perplexity and the token accuracy.
  virtual Scores score(const EvaluationPass& pass) const;

  // Returns how to decode in an evaluation, or nothing if the evaluation generates no text.
  virtual std::optional<DecodingChoices> decoding_choices(const Recipe& /*recipe*/,
                                                          const EvaluationFlags& /*flags*/) const {
    return std::nullopt;
  }

  // Generates text for held-out examples and scores it. Every rank must call it.
  virtual Scores score_generated(const EvaluationPass& /*pass*/, const Decoding& /*decoding*/,
                                 const Tokenizer& /*tokenizer*/) const {
    return {};
  }

  // Describes the recipe for the message that says that a resumed run's training data has changed.
  virtual std::string describe(const Recipe& recipe) const;

  // Returns what this task now does differently from the first release, for that same message.
  virtual std::vector<std::string> changes_since_first_release(const Recipe& /*recipe*/) const { return {}; }

  const ModelKind model_kind;  // the kind of model that can learn it
};

}  // namespace strain
