#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/job.h"
#include "trainer/models/loss.h"
#include "trainer/tasks/reference.h"
#include "trainer/zero/inference.h"

namespace strain {

// Runs a model over the examples whose values a Reference still lacks. The ranks share the work, and each
// gets all the values. Every rank must make the same calls.
class ReferencePass {
 public:
  using Batches = std::vector<std::vector<int64_t>>;

  ReferencePass(Job& job, Reference& reference) : job_(job), reference_(reference) {}

  // Adds this rank's batches, of which all ranks must have the same number. Those at the start whose values
  // are all known are passed over. `data` must outlive the pass. Of the ranks that share sequences, only one
  // `counts`.
  void add(const Dataset& data, Batches batches, bool counts = true);

  // Returns the number of examples that remain, on all ranks together.
  int64_t examples_left() const { return examples_left_; }

  // Runs the next few batches. `loss` is the task's reference_loss(). Fails the job if a value is not finite.
  void advance(Inference& inference, const Loss& loss);

 private:
  struct Round {
    const Dataset* data;
    std::vector<int64_t> records;
  };

  void share(Inference& inference, std::span<const double> mine);

  Job& job_;
  Reference& reference_;
  std::vector<Round> rounds_;
  size_t next_round_ = 0;
  size_t batch_size_ = 0;  // of the largest batch on any rank
  int64_t examples_left_ = 0;
};

}  // namespace strain
