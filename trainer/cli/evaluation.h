#pragma once

#include "trainer/cli/pretrained.h"
#include "trainer/data/dataset.h"
#include "trainer/report/records.h"
#include "trainer/zero/parameters.h"

namespace strain {

// Scores a model on held-out records, which the ranks share.
class Evaluator {
 public:
  // Involves no other rank. All but `seed` must outlive it.
  Evaluator(const Dataset& data, const Recipe& recipe, const EvaluationFlags& flags,
            const Pretrained& pretrained, uint64_t seed);

  // Every rank must call it, and all get the same.
  Scores run(Parameters& parameters, Device& device, Communicator& communicator) const;

 private:
  const Dataset& data_;
  const EvaluationFlags& flags_;
  const Pretrained& pretrained_;
  uint64_t seed_;
};

}  // namespace strain
