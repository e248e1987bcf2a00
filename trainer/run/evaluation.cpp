#include "trainer/run/evaluation.h"

#include "trainer/report/console.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {

Generation most_generated(const Decoding& decoding) { return {decoding.num_beams, decoding.most.after(1)}; }

Evaluator::Evaluator(Job& job, const Dataset& data, const Recipe& recipe, const EvaluationFlags& flags,
                     const Pretrained& pretrained, uint64_t seed, const Reference& reference,
                     std::vector<DatasetPart> parts)
    : task_(*task_of(recipe)),
      data_(data),
      tokenizer_(pretrained.tokenizer),
      batch_size_(flags.per_device_eval_batch_size),
      seed_(seed),
      recipe_(recipe),
      reference_(reference),
      parts_(std::move(parts)) {
  job.together([&] {
    if (const auto choices = task_.decoding_choices(recipe, flags)) decoding_ = pretrained.decoding(*choices);
  });
  if (decoding_) Console(job).notes(decoding_->notes);
}

void Evaluator::add_part_losses(Inference& inference, const MemoryBudget& budget, int64_t example_count,
                                Scores& scores) const {
  for (const DatasetPart& part : parts_) {
    EvaluationPass of_part = pass(inference, std::min(part.size, example_count), budget.scoring_fits);
    of_part.first_example = part.first;
    scores.emplace_back(part.name + "_loss", loss_of(task_.score(of_part)));
  }
}

HeldOutBatches Evaluator::batches() const {
  return {&data_, batch_size_, decoding_ ? most_generated(*decoding_) : Generation()};
}

Scores Evaluator::evaluate(Inference& inference, const MemoryBudget& budget,
                           std::optional<int64_t> example_count) const {
  const int64_t count = example_count.value_or(data_.size());
  Scores scores = task_.score(pass(inference, count, budget.scoring_fits));
  if (decoding_) {
    const Scores more =
        task_.score_generated(pass(inference, count, budget.generating_fits), *decoding_, tokenizer_);
    scores.insert(scores.end(), more.begin(), more.end());
  }
  add_part_losses(inference, budget, count, scores);
  return scores;
}

double Evaluator::loss(Inference& inference, const MemoryBudget& budget, int64_t example_count) const {
  return loss_of(task_.score(pass(inference, example_count, budget.scoring_fits)));
}

}  // namespace strain
