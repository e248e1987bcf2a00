#include "trainer/run/saving/stop_conditions.h"

#include <algorithm>
#include <atomic>
#include <csignal>

namespace strain {
namespace {

// Until a checkpoint has been timed, the disk is taken to be a busy NFS server.
constexpr double kGuessedBytesPerSecond = 200e6;

// The ranks need time to exit, and the batch script to requeue the job.
constexpr double kExitSeconds = 15;

std::atomic<bool> stop_signal_came = false;

}  // namespace

void save_and_stop_on(int signal) {
  struct sigaction action {};
  action.sa_handler = [](int) { stop_signal_came = true; };
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

bool has_stop_signal() { return stop_signal_came; }

TimeBudget::TimeBudget(const PreparedRun& run, int64_t checkpoint_bytes)
    : guessed_save_seconds_(static_cast<double>(checkpoint_bytes) / kGuessedBytesPerSecond) {
  run.job.on_first_rank([&] {
    if (!run.folder.is_shared()) return;  // such a run cannot save
    const TimeLimit& limit = limit_.emplace();
    // A guess alone must not cost a short job most of its time.
    guessed_save_seconds_ = std::min(guessed_save_seconds_, limit.seconds_left() / 10);
    if (!limit.unknown()) return;
    Console(run.job).note(
        "warning: squeue does not tell when this job ends, so the run cannot save ahead of that. Give sbatch "
        "--signal=USR1@300.");
  });
  since_last_step_ = {};
}

bool TimeBudget::is_running_out(std::optional<double> save_seconds) {
  longest_step_seconds_ = std::max(longest_step_seconds_, since_last_step_.seconds());
  since_last_step_ = {};
  const double needed =
      2 * (longest_step_seconds_ + save_seconds.value_or(guessed_save_seconds_)) + kExitSeconds;
  return limit_ && limit_->seconds_left() < needed;
}

}  // namespace strain
