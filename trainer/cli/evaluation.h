#pragma once

#include "trainer/cli/pretrained.h"
#include "trainer/data/dataset.h"
#include "trainer/report/records.h"
#include "trainer/zero/inference.h"

namespace strain {

// Scores a model on held-out records, which the ranks share.
class Evaluator {
 public:
  // Involves no other rank. All but `seed` must outlive it.
  Evaluator(const Dataset& data, const Recipe& recipe, const EvaluationFlags& flags,
            const Pretrained& pretrained, uint64_t seed);

  // Every rank must call it, and all get the same.
  Scores run(Parameters& parameters, Device& device, Communicator& communicator) const;

  // For the user.
  std::vector<std::string> notes() const { return decoding_ ? decoding_->notes : std::vector<std::string>(); }

 private:
  // Calls work(records) for each of this rank's batches; all ranks equally often, so some may be empty.
  void for_each_batch(const Inference& inference,
                      const std::function<void(std::span<const int64_t>)>& work) const;

  Scores likelihood(Inference& inference) const;
  Scores summaries(Inference& inference) const;

  const Dataset& data_;
  const EvaluationFlags& flags_;
  const Pretrained& pretrained_;
  uint64_t seed_;
  std::optional<Decoding> decoding_;  // where summaries are generated
};

}  // namespace strain
