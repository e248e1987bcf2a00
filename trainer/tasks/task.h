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

struct PreviewStyle;

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

// What a task's loss may depend on, besides the batch. The reference must outlive the Loss.
struct LossContext {
  const Recipe& recipe;
  const Model& model;
  const Reference* reference = nullptr;  // only for a task that has a reference_loss()
};

class Task : public TaskRules {
 public:
  Task(const TaskTraits& its_traits, ModelKind its_model_kind)
      : TaskRules(its_traits), model_kind(its_model_kind) {}

  // Returns what training computes from the model's final hidden states: a head, and a loss of its output.
  // The default is the language-model head with the mean cross-entropy of the labels.
  virtual Loss loss(const LossContext& /*context*/) const { return mean_cross_entropy; }

  // Returns the named sums to which that loss adds. Each is logged as a metric of the step, so the loss must
  // divide it by a count in Batch::step.
  virtual std::vector<std::string> metric_names(const Model& /*model*/) const { return {}; }

  // Returns the names and values of the flags that change the loss. A resumed run must have the same.
  virtual NamedTexts loss_settings(const Recipe& /*recipe*/) const { return {}; }

  virtual bool uses_dropout(const Recipe& /*recipe*/) const { return true; }

  // If the loss compares the model with the one that the run began with, this returns what that model must
  // compute for the Reference: fp64 [examples, 2]. Otherwise the result is empty.
  virtual Loss reference_loss() const { return {}; }

  // Returns whether a model of this kind can learn the task.
  bool suits(ModelKind kind) const {
    return traits.classifies ? kind != ModelKind::kEncoderDecoder : kind == model_kind;
  }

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

  // Returns an example as `strain preview` prints it, or nothing if it is simply tokens with their labels.
  virtual std::optional<std::string> preview(const Example& /*example*/,
                                             const PreviewStyle& /*style*/) const {
    return std::nullopt;
  }

  // Describes the recipe for the message that says that a resumed run's training data has changed.
  virtual std::string describe(const Recipe& recipe) const;

  // Returns what this task now does differently from the first release, for that same message.
  virtual std::vector<std::string> changes_since_first_release(const Recipe& /*recipe*/) const { return {}; }

  const ModelKind model_kind;  // the kind of model that usually learns it

 protected:
  // A score() for a task whose held-out scores are its training loss and its metrics.
  Scores score_as_in_training(const EvaluationPass& pass) const;
};

}  // namespace strain
