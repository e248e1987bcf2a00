#include "spank/strainctl/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>

#include "spank/ending/node_monitor.h"
#include "spank/ending/processes.h"
#include "spank/ending/step_monitor.h"
#include "spank/strainctl/signal_relay.h"
#include "spank/strainctl/slurm_tools.h"

namespace strain::spank {
namespace {

constexpr int kFailureSignal = SIGURG;

void mask_one(int how, int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  sigprocmask(how, &one, nullptr);
}

// Returns whether the child has exited. It also reaps any orphans that have.
bool has_ended(pid_t child, int& status) {
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == child) return true;
  }
  return false;
}

[[noreturn]] void exit_with_wait_status(int status) {
  if (WIFSIGNALED(status)) {
    const rlimit none{};  // Our own core dump must not overwrite the child's.
    setrlimit(RLIMIT_CORE, &none);
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(WTERMSIG(status), SIG_DFL);
    mask_one(SIG_UNBLOCK, WTERMSIG(status));
    raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

void print_step_error(const std::string& text) { std::fprintf(stderr, "strainctl: %s\n", text.c_str()); }

// Returns null if the port is taken. A failure is then announced through the controller.
std::unique_ptr<StepMonitor> start_step_monitor(const Options& options, const report::Address& reports,
                                                bool ends_on_failure) {
  Listener listener = listen_in({reports.port, reports.port});
  if (!listener.socket.is_open()) {
    if (options.watch_seconds > 0)
      print_step_error("warning: port " + std::to_string(reports.port) +
                       " is taken, so --deepspeed-watch does nothing");
    return nullptr;
  }
  // Every task connects, and the usual limit is 1024 open files.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  return std::make_unique<StepMonitor>(
      std::move(listener.socket),
      StepMonitor::Setup{
          .secrets = reports.secrets,
          .ends_step = ends_on_failure,
          .watch_seconds = options.watch_seconds,
          .print_warning = [](const std::string& text) { print_step_error("warning: " + text); },
          .print_error = print_step_error,
          .outlives_nodes = observes_step(options)});
}

[[noreturn]] void supervise(pid_t program, const Environment& slurm, const Options& options,
                            const report::Address& reports, bool ends_on_failure, const QueryCache& queries) {
  SignalRelay relay(program);
  const auto step_monitor =
      slurm.get("SLURM_PROCID") == "0" ? start_step_monitor(options, reports, ends_on_failure) : nullptr;
  const int grace_seconds = Settings().grace_seconds;
  bool runs = true;
  NodeMonitor monitor({.step_monitor = reports,
                       .slurmstepd = parent_of(to_number(slurm.get("SLURM_TASK_PID")).value_or(getpid())),
                       .ends_tasks = ends_on_failure,
                       .terminate_delay_seconds = kTerminateDelaySeconds,
                       .grace_seconds = grace_seconds,
                       .failure_signal = kFailureSignal,
                       .watch_seconds = options.watch_seconds,
                       .orphans = {.ancestor = getpid()},
                       .signal_tasks = [](int signal) { signal_processes(signal, getpid()); },
                       .on_signal =
                           [&](int signal) {
                             if (runs && signal != SIGCHLD) relay.pass_on(signal);
                           }},
                      slurm);
  monitor.watch_task(slurm.number("SLURM_PROCID"), program);
  int status = 0;
  while (!has_ended(program, status)) {
    if (monitor.wait({queries.descriptor(), POLLIN})) queries.serve();
  }
  runs = false;
  // Serve the tasks that are still waiting. Otherwise they would run the queries themselves, and generate
  // different secrets.
  for (pollfd asking{queries.descriptor(), POLLIN}; poll(&asking, 1, 0) == 1;) queries.serve();

  const ReportStatus report_status = monitor.task_ended(status, name_task(slurm));
  monitor.leave();
  if (report_status != ReportStatus::kNothingToDo && ends_on_failure) announce_failure(step_name(slurm));
  if (step_monitor) {
    // Rank 0 exits last in a failed step, so that the cause is printed after all of the programs' output.
    const auto summary = step_monitor->finish(
        ends_on_failure || observes_step(options) ? kTerminateDelaySeconds + grace_seconds + 1 : 0);
    // The program may have succeeded before the others hung, or have answered SIGTERM by exiting with 0.
    if (status == 0 && summary.hung) status = W_EXITCODE(1, 0);
    if (status != 0 && !summary.last_line.empty()) print_step_error(summary.last_line);
    if (summary.hung && !summary.all_left)
      run_tool({"scancel", "--quiet", "--ctld", "--signal=KILL", step_name(slurm)});
  }
  exit_with_wait_status(status);
}

}  // namespace

void hold_failure_signal() { mask_one(SIG_BLOCK, kFailureSignal); }

void release_failure_signal() { mask_one(SIG_UNBLOCK, kFailureSignal); }

// The controller refuses this for a job that is being cancelled, whose tasks then keep their whole KillWait.
void announce_failure(const std::string& step) {
  run_tool({"scancel", "--quiet", "--ctld", "--signal=URG", step});
}

void fork_supervised(const Environment& slurm, const Options& options, const report::Address& reports,
                     bool ends_on_failure, const QueryCache& queries) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = fork();
  if (child < 0) throw Refusal(std::string("cannot start a process: ") + std::strerror(errno));
  if (child > 0) supervise(child, slurm, options, reports, ends_on_failure, queries);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace strain::spank
