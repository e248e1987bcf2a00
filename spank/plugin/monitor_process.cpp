#include "spank/plugin/monitor_process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "spank/ending/processes.h"

namespace strain::spank {
namespace {

// slurmstepd sends "WAIT_STATUS TASK" for each task that exits, and this line after the last one. The monitor
// answers every nonzero status with a ReportStatus.
constexpr const char* kNoMoreTasks = "done";
// In a watched step, each task sends this word, its rank and its pid.
constexpr const char* kTaskStarted = "started";

// This must be longer than the time for which NodeMonitor waits for srun.
constexpr std::chrono::seconds kMonitorTimeout(5);

struct MonitorStart {
  NodeMonitor::Setup setup;
  const Environment& slurm;
  Descriptor& socket;
};

int run_monitor(void* argument) try {
  auto& start = *static_cast<MonitorStart*>(argument);
  // The process is renamed because proctrack/linuxproc does not signal processes that have slurmstepd's name.
  // Its memory is a copy of slurmstepd's, so the user must not be able to read it.
  prctl(PR_SET_NAME, "strain-monitor");
  prctl(PR_SET_DUMPABLE, 0);
  close_descriptors_except(start.socket.get());
  Channel stepd(std::move(start.socket));
  NodeMonitor monitor(std::move(start.setup), start.slurm);
  while (stepd.is_open()) {
    monitor.wait(stepd.events());
    while (auto line = stepd.next_line()) {
      const std::string first_word = take_word(*line);
      if (first_word == kTaskStarted) {
        const int rank = to_number(take_word(*line)).value_or(0);
        monitor.watch_task(rank, to_number(*line).value_or(0));
        continue;
      }
      const auto wait_status = to_number(first_word);
      if (!wait_status) {
        monitor.leave();
        _exit(0);
      }
      const ReportStatus report_status = monitor.task_ended(*wait_status, *line);
      if (*wait_status != 0) stepd.send(std::to_string(static_cast<int>(report_status)));
    }
  }
  _exit(0);
} catch (...) {
  _exit(1);
}

[[noreturn]] void refuse_without_monitor() {
  throw Refusal(std::string("cannot start the process that watches the node's tasks: ") +
                std::strerror(errno));
}

}  // namespace

MonitorProcess::MonitorProcess() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refuse_without_monitor();
  to_monitor_ = Channel(Descriptor(ends[0]));
  monitors_end_ = Descriptor(ends[1]);
}

void MonitorProcess::start(NodeMonitor::Setup setup, const Environment& slurm) {
  // getppid() returns 0 inside a PID namespace. Except under --pty, Slurm puts the tasks in one process
  // group, and their orphans stay in that group.
  setup.slurmstepd = getppid();
  const auto ancestor = setup.slurmstepd == 0 ? std::nullopt : std::optional(setup.slurmstepd);
  const auto group = getpgrp() == getpid() ? std::optional(getpid()) : std::nullopt;
  setup.orphans = {ancestor, group};
  setup.signal_tasks = [=](int signal) { signal_processes(signal, ancestor, group); };

  constexpr size_t kStackBytes = 1 << 20;
  const auto stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  MonitorStart start{std::move(setup), slurm, monitors_end_};
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const pid_t monitor = clone(run_monitor, stack.get() + kStackBytes, CLONE_PARENT | SIGCHLD, &start);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (monitor < 0) refuse_without_monitor();
}

void MonitorProcess::watch_this_task(int rank) {
  to_monitor_.send(join({kTaskStarted, std::to_string(rank), std::to_string(getpid())}, " "));
}

std::optional<std::string> MonitorProcess::ask(const std::string& line) {
  monitors_end_ = Descriptor();  // While our copy is open, we cannot notice that the monitor has died.
  to_monitor_.send(line);
  auto answer = to_monitor_.await_line(kMonitorTimeout);
  if (!answer) to_monitor_ = Channel();
  return answer;
}

std::optional<ReportStatus> MonitorProcess::task_ended(int wait_status, const std::string& task) {
  const std::string line = std::to_string(wait_status) + " " + task;
  if (wait_status == 0) {
    to_monitor_.send(line);
    return ReportStatus::kNothingToDo;
  }
  const auto answer = to_number(ask(line).value_or(""), 0, static_cast<int>(ReportStatus::kNotAcknowledged));
  return answer ? std::optional(static_cast<ReportStatus>(*answer)) : std::nullopt;
}

// proctrack/pgid waits until the tasks' process group is empty, and drains the node if that takes too long.
// slurmstepd reaps nothing after its last task, so the monitor must not stay in the group as a zombie.
void MonitorProcess::finish(pid_t first_task) {
  ask(kNoMoreTasks);
  if (first_task <= 1) return;
  const auto kill_at = Clock::now() + std::chrono::seconds(1), give_up_at = kill_at + kMonitorTimeout;
  while (waitpid(-first_task, nullptr, WNOHANG) == 0 && Clock::now() < give_up_at) {
    if (Clock::now() > kill_at) kill(-first_task, SIGKILL);  // Someone has suspended the monitor.
    usleep(200);
  }
}

}  // namespace strain::spank
