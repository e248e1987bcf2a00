#include "spank/ending/watcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "spank/ending/processes.h"
#include "spank/ending/reports.h"
#include "spank/watch/collect.h"

namespace strain::spank {
namespace {

// Only the monitor sends these to its watcher.
constexpr const char* kWatchTask = "task";  // RANK PID
constexpr const char* kRestartClock = "restart";

class WatchLoop {
 public:
  WatchLoop(Descriptor socket, std::chrono::seconds limit, const watch::Orphans& orphans,
            const Environment& slurm)
      : monitor_(std::move(socket)),
        limit_(limit),
        slurm_(slurm),
        progress_(limit, orphans, watch::Sampler(slurm.get("PATH"))) {}

  void run() {
    for (auto look_at = Clock::now(); monitor_.is_open();) {
      if (auto line = monitor_.await_line(std::chrono::milliseconds(milliseconds_until(look_at)))) {
        obey(*line);
      } else if (Clock::now() >= look_at) {
        look_at = Clock::now() + watch::look_interval(limit_);
        progress_.look(tasks_);
        if (progress_.has_waited_too_long() != said_waiting_ || Clock::now() >= heartbeat_at_) send_state();
        if (!progress_.problem().empty() && !std::exchange(warned_, true))
          monitor_.send(join({report::kWatchProblem, progress_.problem()}, " "));
      }
    }
  }

 private:
  void send_state() {
    said_waiting_ = progress_.has_waited_too_long();
    heartbeat_at_ = Clock::now() + limit_ / 4;
    monitor_.send(said_waiting_ ? report::kWaiting : report::kWorking);
  }

  void obey(std::string line) {
    const std::string kind = take_word(line);
    if (kind == kWatchTask) {
      const int rank = to_number(take_word(line)).value_or(0);
      tasks_[rank] = to_number(line).value_or(0);
    }
    if (kind == kRestartClock) progress_.restart_clock();
    if (kind != report::kSendStacks) return;
    progress_.glance();
    send_state();
    if (!said_waiting_) return;
    const Words lines = watch::collect_stacks(tasks_, slurm_).encode();
    monitor_.send(report::kStacksBegin);
    for (const std::string& part : lines) monitor_.send(join({report::kStacksPart, part}, " "));
    monitor_.send(join({report::kStacksEnd, line}, " "));
  }

  Channel monitor_;
  std::chrono::seconds limit_;
  const Environment& slurm_;
  watch::Progress progress_;
  watch::Tasks tasks_;
  bool said_waiting_ = false;
  bool warned_ = false;
  Clock::time_point heartbeat_at_;
};

}  // namespace

Watcher::Watcher(std::chrono::seconds limit, const watch::Orphans& orphans, const Environment& slurm) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Refusal(std::string("cannot start the process for --deepspeed-watch: ") + std::strerror(errno));
  channel_ = Channel(Descriptor(ends[0]));
  Descriptor watchers_end(ends[1]);
  pid_ = fork();
  if (pid_ < 0)
    throw Refusal(std::string("cannot start the process for --deepspeed-watch: ") + std::strerror(errno));
  // In a group of their own, the watcher and its samplers are not taken for the tasks' processes.
  setpgid(pid_, pid_);
  if (pid_ > 0) return;
  prctl(PR_SET_NAME, "strain-watch");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close_descriptors_except(watchers_end.get());
  // The samplers' pipes must not get the numbers of the standard streams.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) open("/dev/null", O_RDWR | O_CLOEXEC);
  try {
    WatchLoop(std::move(watchers_end), limit, orphans, slurm).run();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

Watcher::~Watcher() {
  kill(-pid_, SIGKILL);
  // The watcher may be stuck in the kernel, and must not hold up the end of the step.
  for (int tries = 0; tries < 1000 && waitpid(pid_, nullptr, WNOHANG) == 0; ++tries) usleep(500);
}

void Watcher::add_task(int rank, pid_t pid) {
  exited_.ranks.push_back({.rank = rank});
  send(join({kWatchTask, std::to_string(rank), std::to_string(pid)}, " "));
}

void Watcher::restart_clock() { send(kRestartClock); }

Words Watcher::last_lines() const {
  Words lines{report::kStacksBegin};
  for (const std::string& part : exited_.encode()) lines.push_back(join({report::kStacksPart, part}, " "));
  return lines;
}

}  // namespace strain::spank
