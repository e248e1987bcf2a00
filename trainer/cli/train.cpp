#include <sysexits.h>

#include <csignal>

#include "trainer/cli/checkpoints.h"
#include "trainer/cli/commands.h"
#include "trainer/hub/upload.h"
#include "trainer/tensors/safetensors.h"

namespace strain {
namespace {

// False if the run has stopped early, with a checkpoint to resume from.
bool train_to_end(const Setup& setup) {
  Training training(setup);
  Checkpoints checkpoints(setup, training);
  training.begin();
  stop_on(SIGTERM);  // until now there was nothing to save
  bool stopped = false;
  abort_on_failure(setup.job, [&] {
    while (!stopped && !training.done()) {
      training.evaluate_if_due();
      const Votes votes = training.step([&] { return checkpoints.vote(); });
      stopped = checkpoints.after_step(votes);
    }
    if (!stopped) training.finish();
  });
  return !stopped;
}

void upload(const Setup& setup) {
  const std::string& url = setup.flags.checkpoints.export_to;
  if (url.empty()) return;
  std::vector<std::string> files{kWeightsFile};
  for (const auto& [name, bytes] : setup.companions) files.push_back(name);
  upload_folder(setup.flags.output_dir, files, url, [&](std::string_view line) { setup.console.note(line); });
}

}  // namespace

int train(Job& job, const TrainFlags& flags) {
  stop_on(SIGUSR1);
  const Setup setup(job, flags);
  if (setup.finished) {
    setup.console.say("the run has already finished, after {} steps; the model is in {}",
                      setup.start.total_steps, flags.output_dir);
  } else if (!train_to_end(setup)) {
    return EX_TEMPFAIL;
  }
  setup.on_first_rank([&] { upload(setup); });
  return 0;
}

}  // namespace strain
