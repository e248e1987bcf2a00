#pragma once

#include "runtime/device.h"
#include "trainer/cli/inputs.h"
#include "trainer/cli/output_folder.h"
#include "trainer/cli/pretrained.h"
#include "trainer/cli/timeline.h"

namespace strain {

// All that `strain train` finds out before it allocates the model. The constructor does what can fail on the
// user's input, and leaves an earlier run's files as they were. Every rank must call it.
struct Setup {
  Setup(Job& job, const TrainFlags& flags);

  bool leads() const { return job.self().rank == 0; }

  // The first rank does it, and the others wait for as long as it takes.
  void on_first_rank(const std::function<void()>& work) const;

  Job& job;
  const TrainFlags& flags;
  Console console;
  std::unique_ptr<OutputFolder> folder;  // on the first rank
  std::string token;                     // of the folder's guard
  bool folder_is_shared = false;         // by all ranks, as checkpoints need
  Origin origin;
  Settings settings;
  std::unique_ptr<Device> device;
  std::unique_ptr<Pretrained> pretrained;
  Companions companions;
  Inputs inputs;
  std::optional<Timeline> timeline;
  RunState start;         // of the run, before this start's first step
  bool finished = false;  // nothing is left to do in the folder

 private:
  void claim_folder();
  void read_inputs();
  void compare_with_checkpoint(const std::vector<Fact>& of_inputs);
};

}  // namespace strain
