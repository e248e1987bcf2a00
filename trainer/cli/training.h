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

  // Trains on the next records, and logs it. After a hopeless step the run must end.
  StepResult step(const std::function<Votes()>& vote);

  void evaluate_if_due();

  // Whether the present weights give a finite loss and gradient, on records that gave them before. A step's
  // own loss says nothing of the update that follows it.
  bool weights_are_sound();

  bool ends_in_skipped_steps() const;

  // These fail the job. `checkpoints` is a sentence on what is left to go back to.
  [[noreturn]] void fail_as_diverged(const std::string& checkpoints) const;
  [[noreturn]] void fail_for_skipped_steps();

  // Evaluates the model, and makes the output folder a Hugging Face folder of it. Fails the job instead if a
  // weight or the held-out loss is not finite.
  void write_model();

  // Reports on the run, and marks it as finished.
  void conclude();

  const Plan& plan() const { return plan_; }
  Engine& engine() { return *engine_; }

  // What this rank could still take of the host's memory at the worst moment of training.
  int64_t spare_host_bytes() const { return budget_.spare_host_bytes; }

 private:
  const Model& model() const { return setup_.pretrained->model; }
  void plan_memory();
  void describe() const;
  void load();
  std::optional<double> evaluate();
  double sample_loss();
  std::string stage_model();
  [[noreturn]] void fail(const std::string& cause) const;

  const Setup& setup_;
  RunState state_;
  Sampler sampler_;
  std::optional<Evaluator> evaluator_;
  std::unique_ptr<Communicator> communicator_;
  Plan plan_;
  MemoryBudget budget_;
  std::unique_ptr<Engine> engine_;
  std::optional<Reporter> reporter_;  // on the first rank
  int64_t sound_position_ = 0;        // of the records of the latest step that was not skipped
  bool is_hopeless_ = false;
  std::optional<LossChange> held_out_change_;
};

}  // namespace strain
