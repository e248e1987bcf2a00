#pragma once

#include "trainer/cli/pretrained.h"
#include "trainer/data/dataset.h"
#include "trainer/memory/budget.h"
#include "trainer/report/records.h"
#include "trainer/zero/inference.h"

namespace strain {

// What the flags choose for the summaries that an evaluation generates; nothing if it generates none.
std::optional<DecodingChoices> summary_choices(const Recipe& recipe, const EvaluationFlags& flags);

// The most that an encoder-decoder generates for one record.
Generation most_generated(const Decoding& decoding);

// Scores a model on held-out records, which the ranks share.
class Evaluator {
 public:
  // Involves no other rank. All but `seed` must outlive it.
  Evaluator(const Dataset& data, const Recipe& recipe, const EvaluationFlags& flags,
            const Pretrained& pretrained, uint64_t seed);

  // Its batches, for the memory check.
  HeldOutBatches batches() const;

  // From now on, batches that fail these tests are split.
  void keep_within(const MemoryBudget& budget) {
    scoring_fits_ = budget.scoring_fits;
    generating_fits_ = budget.generating_fits;
  }

  // Every rank must call it, and all get the same.
  Scores run(Parameters& parameters, Device& device, Communicator& communicator) const;

  // The loss on sample_size() records, evenly spread. It shows cheaply whether a run has done harm.
  double sample_loss(Parameters& parameters, Device& device, Communicator& communicator) const;
  int64_t sample_size() const { return std::min<int64_t>(data_.size(), 32); }

  // For the user.
  std::vector<std::string> notes() const { return decoding_ ? decoding_->notes : std::vector<std::string>(); }

 private:
  // Calls work(records) for each of this rank's batches; all ranks equally often, so some may be empty.
  // Together they are `count` records, evenly spread.
  void for_each_batch(const Inference& inference, int64_t count, const BatchFits& fits,
                      const std::function<void(std::span<const int64_t>)>& work) const;

  Scores likelihood(Inference& inference, int64_t count) const;
  Scores summaries(Inference& inference) const;

  const Dataset& data_;
  const EvaluationFlags& flags_;
  const Pretrained& pretrained_;
  uint64_t seed_;
  std::optional<Decoding> decoding_;  // where summaries are generated
  BatchFits scoring_fits_, generating_fits_;
};

}  // namespace strain
