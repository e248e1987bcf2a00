#pragma once

#include "trainer/data/joined_dataset.h"
#include "trainer/memory/budget.h"
#include "trainer/pretrained/pretrained.h"
#include "trainer/tasks/evaluation_pass.h"

namespace strain {

// Returns the most that an encoder-decoder generates for one example.
Generation most_generated(const Decoding& decoding);

// Scores a model on held-out examples, with the metrics of the recipe's task.
class Evaluator {
 public:
  // Every rank must call it. `data`, `recipe`, `pretrained` and `reference` must outlive the evaluator.
  Evaluator(Job& job, const Dataset& data, const Recipe& recipe, const EvaluationFlags& flags,
            const Pretrained& pretrained, uint64_t seed, const Reference& reference,
            std::vector<DatasetPart> parts = {});

  // Describes the evaluation's batches for the memory check.
  HeldOutBatches batches() const;

  // Batches that exceed the budget are split. Every rank must call it, and all get the same scores. With an
  // `example_count` it uses only so many examples, evenly spread, and the scores have the same names.
  Scores evaluate(Inference& inference, const MemoryBudget& budget,
                  std::optional<int64_t> example_count = {}) const;

  // Returns only the loss, on so many examples. sample_size() of them show cheaply whether a run has done
  // harm.
  double loss(Inference& inference, const MemoryBudget& budget, int64_t example_count) const;
  int64_t sample_size() const { return std::min<int64_t>(data_.size(), 32); }

 private:
  // Appends NAME_loss for each part of a mixture, on at most `example_count` of its examples.
  void add_part_losses(Inference& inference, const MemoryBudget& budget, int64_t example_count,
                       Scores& scores) const;

  EvaluationPass pass(Inference& inference, int64_t example_count, const BatchFits& fits) const {
    return {inference, data_, example_count, batch_size_, seed_, fits, &recipe_, &reference_};
  }

  const Task& task_;
  const Dataset& data_;
  const Tokenizer& tokenizer_;
  int64_t batch_size_;
  uint64_t seed_;
  const Recipe& recipe_;
  const Reference& reference_;
  std::vector<DatasetPart> parts_;
  std::optional<Decoding> decoding_;  // set if the evaluation generates text
};

}  // namespace strain
