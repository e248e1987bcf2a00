#include <sysexits.h>

#include <csignal>

#include "trainer/cli/commands.h"
#include "trainer/run/saving/stop_conditions.h"
#include "trainer/run/training.h"

namespace strain {

int train(Job& job, const TrainFlags& flags) {
  save_and_stop_on(SIGUSR1);
  PreparedRun run = prepare_run(job, flags);
  if (run.is_finished) {
    Console(job).say("the run has already finished, after {} steps; the model is in {}",
                     run.start.totals.steps, flags.output_dir);
  } else if (train_model(run) == RunEnd::kStopped) {
    return EX_TEMPFAIL;
  }
  job.on_first_rank([&] {
    if (run.s3_export) run.s3_export->upload();
  });
  return 0;
}

}  // namespace strain
