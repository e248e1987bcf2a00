#include "spank/ending/node_monitor.h"

#include <sys/signalfd.h>

#include <csignal>

#include "spank/node/network.h"

namespace strain::spank {
namespace {

// Slurm signals a step's processes one by one, so a task may die of a signal before this process receives it.
// We wait this long for the signal before calling the exit a failure.
constexpr std::chrono::milliseconds kSignalDelay(100);

constexpr std::chrono::seconds kAcknowledgementTimeout(2);

// Under `strainctl exec`, the StepMonitor may start after this monitor. The pause between attempts to connect
// doubles until it reaches this limit.
constexpr std::chrono::seconds kLongestReconnectPause(60);

constexpr std::chrono::seconds kUsageInterval(1);

constexpr pollfd kNoOtherEvent{.fd = -1};

}  // namespace

std::string name_task(const Environment& slurm) {
  return "rank " + std::to_string(slurm.number("SLURM_PROCID")) + " on node " + slurm.get("SLURMD_NODENAME") +
         " (host " + own_host_name() + ")";
}

NodeMonitor::NodeMonitor(Setup setup, const Environment& slurm)
    : setup_(std::move(setup)),
      restart_link_(RestartLink::of_node(slurm)),
      join_line_(join(
          {setup_.step_monitor.secrets.node_token, report::kJoin, slurm.get("SLURM_PROCID"),
           std::to_string(setup_.tasks), slurm.get("SLURM_STEP_NUM_TASKS"), slurm.get("SLURMD_NODENAME")},
          " ")) {
  if (setup_.watch_seconds > 0)
    watcher_.emplace(std::chrono::seconds(setup_.watch_seconds), setup_.orphans, slurm);
  sigset_t all;
  sigfillset(&all);
  signal_queue_ = Descriptor(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (setup_.sample_usage) sample_usage_at_ = Clock::now() + kUsageInterval;
  connect();
}

void NodeMonitor::connect() {
  connection_ = Channel::connect_to(setup_.step_monitor.host, setup_.step_monitor.port);
  unacknowledged_ = 0;
  send_report(join_line_);
}

void NodeMonitor::send_report(const std::string& line) {
  restart_link_.send(line);
  connection_.send(line);
  ++unacknowledged_;
}

void NodeMonitor::watch_task(int rank, pid_t pid) {
  if (watcher_) watcher_->add_task(rank, pid);
}

bool NodeMonitor::wait(pollfd other, DueTime deadline) {
  if (!connection_.is_open() && !joined_ && !reconnect_at_ && reconnect_pause_ < kLongestReconnectPause)
    reconnect_at_ = Clock::now() + std::exchange(reconnect_pause_, reconnect_pause_ * 2);
  std::array<pollfd, 5> events{{other,
                                {signal_queue_.get(), POLLIN},
                                connection_.events(),
                                restart_link_.events(),
                                watcher_ ? watcher_->events() : kNoOtherEvent}};
  poll(events.data(), events.size(),
       milliseconds_until(earliest({deadline, reconnect_at_, terminate_at_, kill_at_, sample_usage_at_})));
  read_signals();
  read_lines();
  if (restart_link_.is_told_to_end()) {
    failed_ = true;
    setup_.signal_tasks(SIGKILL);
  }
  read_watcher();
  run_timers();
  return events[0].revents != 0;
}

void NodeMonitor::read_signals() {
  for (signalfd_siginfo signal{}; read(signal_queue_.get(), &signal, sizeof signal) > 0;) {
    const int number = static_cast<int>(signal.ssi_signo);
    // The sender's pid is 0 if it is outside this PID namespace, or if the signal comes from a terminal.
    const bool from_slurm = signal.ssi_pid == 0 || std::cmp_equal(signal.ssi_pid, setup_.slurmstepd);
    if (from_slurm && number == setup_.failure_signal && !all_connected_) {
      if (!stopping_) start_ending();
      continue;
    }
    if (from_slurm) {
      signals_.note(number, Clock::now());
      if (watcher_) watcher_->restart_clock();
      send_report(report::kSignal + (" " + std::to_string(number)));
      send_usage(false);
    }
    setup_.on_signal(number);
  }
}

void NodeMonitor::read_lines() {
  while (auto line = connection_.next_line()) {
    const std::string kind = take_word(*line);
    if (kind == report::kAcknowledged) {
      joined_ = true;
      --unacknowledged_;
    }
    if (kind == report::kConnected) all_connected_ = *line == "all";
    if (kind == report::kSignal) signals_.note(to_number(*line).value_or(SIGCHLD), Clock::now());
    if (kind == report::kStopping) stopping_ = true;
    if (kind == report::kEnd) start_ending();
    if (kind == report::kHung && !std::exchange(setup_.ends_tasks, true)) {
      failed_ = false;
      start_ending();
    }
    if (kind == report::kWatch && watcher_) watcher_->send(*line);
  }
  if (!connection_.is_open()) all_connected_ = false;
}

void NodeMonitor::read_watcher() {
  if (!watcher_) return;
  while (const auto line = watcher_->next_line()) {
    if (connection_.is_open()) send_report(join({report::kWatch, *line}, " "));
  }
}

void NodeMonitor::start_ending() {
  if (!std::exchange(failed_, true) && setup_.ends_tasks)
    terminate_at_ = Clock::now() + std::chrono::seconds(setup_.terminate_delay_seconds);
}

void NodeMonitor::run_timers() {
  if (take_if_due(reconnect_at_)) connect();
  if (take_if_due(terminate_at_)) {
    setup_.signal_tasks(SIGTERM);
    kill_at_ = Clock::now() + std::chrono::seconds(setup_.grace_seconds);
  }
  if (take_if_due(kill_at_)) setup_.signal_tasks(SIGKILL);
  if (take_if_due(sample_usage_at_)) send_usage(false);
}

void NodeMonitor::send_usage(bool last) {
  if (!setup_.sample_usage) return;
  for (const std::string& line : setup_.sample_usage(last)) send_report(join({report::kUsage, line}, " "));
  sample_usage_at_ = Clock::now() + kUsageInterval;
  if (last) setup_.sample_usage = nullptr;
}

bool NodeMonitor::await_acknowledgements() {
  const auto deadline = Clock::now() + kAcknowledgementTimeout;
  while (unacknowledged_ > 0 && connection_.is_open() && Clock::now() < deadline)
    wait(kNoOtherEvent, deadline);
  if (unacknowledged_ > 0) connection_ = Channel();
  return unacknowledged_ == 0;
}

ReportStatus NodeMonitor::task_ended(int wait_status, const std::string& task) {
  const auto outcome_known = [&] { return stopping_ || failed_; };
  const bool failure = is_failure(wait_status);
  const auto deadline =
      Clock::now() + (failure && !outcome_known() ? kSignalDelay : std::chrono::milliseconds());
  do wait(kNoOtherEvent, deadline);
  while (Clock::now() < deadline);
  if (outcome_known() || (wait_status == 0 && !signals_.caused(wait_status, Clock::now())))
    return ReportStatus::kNothingToDo;

  if (!joined_ && !connection_.is_open()) connect();
  if (signals_.caused(wait_status, Clock::now())) {
    stopping_ = true;
    send_report(report::kStopping);
  } else if (failure) {
    send_report(join({report::kFailed, std::to_string(wait_status), task, describe_exit(wait_status)}, " "));
  } else {
    send_report(report::kSaved);
  }
  const bool acknowledged = await_acknowledgements();
  if (stopping_ || !failure) return ReportStatus::kNothingToDo;
  start_ending();
  if (!acknowledged) return ReportStatus::kNotAcknowledged;
  return all_connected_ ? ReportStatus::kNothingToDo : ReportStatus::kSomeNodesUnreachable;
}

void NodeMonitor::leave() {
  const bool reports_usage = setup_.sample_usage != nullptr;
  const bool is_observed = reports_usage || watcher_;
  if (!joined_ && !connection_.is_open() && is_observed) connect();
  send_usage(true);
  if (watcher_) {
    for (const std::string& line : watcher_->last_lines()) send_report(join({report::kWatch, line}, " "));
    watcher_.reset();
  }
  // Without a cgroup, Slurm loses track of orphaned processes, and waits for as long as they keep the step's
  // output open.
  if (failed_ && setup_.ends_tasks) setup_.signal_tasks(SIGKILL);
  send_report(report::kLeave);
  // Without this wait, srun would report that this node lacks the plugin, or would miss its last lines.
  if (!joined_ || is_observed) await_acknowledgements();
}

}  // namespace strain::spank
