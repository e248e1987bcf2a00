#include "spank/ending/step_signals.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

namespace strain::spank {
namespace {

constexpr std::array kRoutineSignals{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
constexpr std::array kCrashSignals{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP};

// A cancel, a time limit, a preemption and sbatch --signal each send SIGCONT together with their signal. The
// two travel separately, and may arrive in either order.
constexpr std::chrono::seconds kSentTogetherTime(5);

// Programs often abort while SIGTERM shuts their threads down, so a crash this soon after it is not a
// failure.
constexpr std::chrono::seconds kShutdownCrashTime(2);

// A program may save on a signal and then carry on, so only an exit within this time is attributed to the
// signal.
constexpr std::chrono::seconds kResponseTime(60);

// A shell exits with 128 plus the signal that killed its command.
int fatal_signal(int wait_status) {
  return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128;
}

}  // namespace

bool is_failure(int wait_status) {
  return wait_status != 0 && !(WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == kStoppedStatus);
}

void StepSignals::note(int signal, Clock::time_point now) {
  if (signal == SIGCONT) continued_at_ = now;
  if (std::ranges::count(kRoutineSignals, signal) == 0) {
    requests_.insert(signal);
    requested_at_ = now;
  }
  if (requested_at_ && continued_at_ && std::chrono::abs(*requested_at_ - *continued_at_) < kSentTogetherTime)
    slurm_will_end_step_ = true;
}

bool StepSignals::caused(int wait_status, Clock::time_point now) const {
  if (!requested_at_) return false;
  const int signal = fatal_signal(wait_status);
  if (requests_.contains(signal)) return true;
  const bool terminated = requests_.contains(SIGTERM);
  if (std::ranges::count(kCrashSignals, signal) > 0)
    return terminated && (slurm_will_end_step_ || now - *requested_at_ < kShutdownCrashTime);
  return terminated || slurm_will_end_step_ || now - *requested_at_ < kResponseTime;
}

std::string describe_exit(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return "exited with status " + std::to_string(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return "was killed by signal " + std::to_string(signal) + " (" + strsignal(signal) + ")";
}

}  // namespace strain::spank
