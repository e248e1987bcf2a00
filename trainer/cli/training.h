#pragma once

#include "trainer/cli/evaluation.h"
#include "trainer/cli/setup.h"
#include "trainer/data/sampler.h"
#include "trainer/report/reporter.h"
#include "trainer/zero/engine.h"

namespace strain {

// The model in memory, and what is done with it. Every rank must make the same calls.
class Training {
 public:
  // Loads the model or the checkpoint, and changes no file. `setup` must outlive it.
  explicit Training(const Setup& setup);

  // The output folder is this run's from here on.
  void begin();

  const RunState& state() const { return state_; }
  bool done() const { return state_.totals.steps == state_.total_steps; }

  // Trains on the next records, and logs it. Returns the sums of the ranks' votes.
  Votes step(const std::function<Votes()>& vote);

  void evaluate_if_due();

  // Leaves the output folder a Hugging Face model, evaluated and reported on.
  void finish();

  const Plan& plan() const { return plan_; }
  Engine& engine() { return *engine_; }

  // What this rank could still take of the host's memory at the worst moment of training.
  int64_t spare_host_bytes() const { return spare_host_bytes_; }

 private:
  const Model& model() const { return setup_.pretrained->model; }
  void describe() const;
  void load();
  void report_skip(const StepResult& result) const;

  const Setup& setup_;
  RunState state_;
  Sampler sampler_;
  std::optional<Evaluator> evaluator_;
  std::unique_ptr<Communicator> communicator_;
  Plan plan_;
  int64_t spare_host_bytes_ = 0;
  std::unique_ptr<Engine> engine_;
  std::optional<Reporter> reporter_;  // on the first rank
};

}  // namespace strain
