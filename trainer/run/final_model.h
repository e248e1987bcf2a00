// Writes the model that a run ends with, or says why there is none.
#pragma once

#include "trainer/run/prepare.h"
#include "trainer/zero/engine.h"

namespace strain {

// The trained weights and the files that go with them, in a temporary folder inside the output folder. Every
// rank must make the same calls.
class StagedModel {
 public:
  // Writes the files. Fails the job if a weight is not finite.
  StagedModel(const PreparedRun& run, Engine& engine, const Plan& plan);

  // Makes the output folder a Hugging Face folder of this model, in place of any earlier one.
  void publish() const;

  // Keeps the model under a name that does not present it as finished. The first rank gets its folder.
  std::string keep_as_unfinished() const;

 private:
  const RunFolder& folder_;
  std::string weights_digest_;
};

// These fail the job with one message. `checkpoints_left` is a sentence on what there is to go back to.
[[noreturn]] void fail_as_diverged(const PreparedRun& run, const RunState& state,
                                   const std::string& checkpoints_left);
[[noreturn]] void fail_for_held_out_loss(const PreparedRun& run, const RunState& state,
                                         const StagedModel& model);

// Keeps the weights from before the skipped steps, if any step has changed them.
[[noreturn]] void fail_for_skipped_steps(const PreparedRun& run, const RunState& state, Engine& engine,
                                         const Plan& plan);

}  // namespace strain
