// Decides after each step whether the run saves a checkpoint, and whether it stops.
#pragma once

#include "trainer/zero/votes.h"

namespace strain {

// What only some ranks can know. Each rank's view travels in the step's all-reduce, and comes back as what
// any rank has seen. So all ranks act after the same step, with no collective of their own.
struct RankEvents {
  bool signalled = false;      // a signal has asked the run to save and stop
  bool out_of_time = false;    // the job's time limit is near
  bool timer_expired = false;  // --save_minutes have passed since the last checkpoint
  bool is_saving = false;      // the last checkpoint is still being written
  bool save_failed = false;

  StepVotes to_votes() const;
  static RankEvents from_votes(const StepVotes& sums);
};

struct StepOutcome {
  bool is_scheduled = false;  // --save_steps or --save_strategy asks for a checkpoint after this step
  bool is_last = false;
  bool is_suspect = false;  // the loss or the gradient hints that the weights have diverged
};

struct SaveDecision {
  bool waits = false;  // for the checkpoint that is being written, which also reports its failure
  bool saves = false;
  bool stops = false;
};

class SavePolicy {
 public:
  // Call it once after each step. A checkpoint that is due after a suspect step is put off until a sound one.
  // The last step's checkpoint is left to the end of the run, which first checks the final weights.
  SaveDecision after_step(const StepOutcome& step, const RankEvents& events);

 private:
  bool is_postponed_ = false;
};

}  // namespace strain
