#include "spank/strainctl/run_step.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <thread>

#include "posix/process.h"
#include "spank/ending/restart_link.h"
#include "spank/ending/step_signals.h"
#include "spank/restart/file_limit.h"
#include "spank/restart/step_listener.h"

namespace strain::spank {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 250ms;
constexpr auto kProbeInterval = 2s;

// Slurm and terminals often signal the tasks or srun as well as this process. The monitors report that within
// this time, and the tasks must not get the signal twice.
constexpr auto kSignalEchoTime = 1s;

// If srun has not exited this long after the step began to end, a node may be frozen or have lost its
// daemons.
constexpr auto kUsualEndingTime = 3s;

// A killed task may take long to free its memory and its GPU.
constexpr auto kLongestDyingTime = 60s;

pid_t start_srun(const Words& srun, const Environment& environment) {
  Words entries;
  for (const auto& [name, value] : environment.variables())
    entries.emplace_back(name).append("=").append(value);
  const Spawned child = spawn(
      srun,
      {.input = STDIN_FILENO, .output = STDOUT_FILENO, .errors = STDERR_FILENO, .environment = entries});
  if (child.error != 0) throw Refusal("cannot run " + quote(srun[0]) + ": " + std::strerror(child.error));
  return child.pid;
}

struct NodesInDoubt {
  Words troubled;
  Words lingering;  // these still have tasks, although the step should have ended
  Words unmonitored;
};

class RunningStep {
 public:
  RunningStep(pid_t srun, const Words& nodes, StepListener& listener, const Allocation& job,
              CaughtSignals& signals)
      : srun_(srun), listener_(listener), job_(job), signals_(signals), result_{.nodes = nodes} {}

  StepResult await_end() {
    const auto spawned_at = Clock::now();
    while (!has_exited() && result_.lost_nodes.empty()) {
      wait(kTick);
      find_lost_nodes();
    }
    if (has_exited()) {
      wait(0ms);
      // srun may exit with 0 when it has heard nothing from a node's tasks.
      probe_at_ = {};
      if (result_.lost_nodes.empty()) find_lost_nodes();
    } else {
      abandon();
    }
    result_.reports = listener_.reports();
    result_.started_at = result_.reports.started_at().value_or(spawned_at);
    result_.ended_at =
        std::max(result_.started_at,
                 earliest({lost_at_, result_.reports.failed_at(), Clock::now()}).value_or(spawned_at));
    return result_;
  }

 private:
  bool has_exited(int options = WNOHANG) {
    if (int status = 0; srun_ != 0 && waitpid(srun_, &status, options) == srun_) {
      result_.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      srun_ = 0;
    }
    return srun_ == 0;
  }

  void wait(std::chrono::milliseconds timeout) {
    listener_.wait(signals_.events(), timeout);
    const StepReports& reports = listener_.reports();
    if (reports.all_joined() && !std::exchange(knows_nodes_, true)) {
      result_.nodes.clear();
      for (const auto& [node, host] : reports.hosts()) result_.nodes.push_back(node);
    }
    for (const int signal : signals_.take()) {
      result_.signalled_at = Clock::now();
      caught_.emplace_back(signal, Clock::now());
    }
    for (; !caught_.empty() && Clock::now() - caught_.front().second >= kSignalEchoTime;
         caught_.pop_front()) {
      const auto [signal, caught_at] = caught_.front();
      if (!has_exited() && !reports.got_signal_since(signal, caught_at - kSignalEchoTime)) pass_on(signal);
    }
  }

  // srun forwards the user's two signals. Any other makes it kill the tasks, which could then not save.
  void pass_on(int signal) const {
    if (is_user_signal(signal) || !job_.signal_step(srun_, signal)) kill(srun_, signal);
  }

  // Sorts out the nodes that need a probe.
  NodesInDoubt nodes_in_doubt(std::map<std::string, LinkState>& states) {
    const StepReports& reports = listener_.reports();
    const auto has_left = [&](const std::string& node) { return states[node] == LinkState::kLeft; };
    ending_at_ = earliest({ending_at_, reports.failed_at()});
    const bool srun_failed = srun_ == 0 && result_.status != 0 && result_.status != kStoppedStatus;
    const bool overdue = srun_ != 0 && ending_at_ && Clock::now() - *ending_at_ > kUsualEndingTime;
    NodesInDoubt doubts;
    for (const std::string& node : result_.nodes) {
      const LinkState state = states[node];
      const bool missing = state == LinkState::kAbsent && !reports.hosts().empty();
      if (listener_.is_broken(node)) ending_at_ = earliest({ending_at_, Clock::now()});
      if (srun_failed || missing || listener_.is_broken(node) || state == LinkState::kSilent ||
          (overdue && has_left(node))) {
        doubts.troubled.push_back(node);
      } else if (overdue && state == LinkState::kOpen && !asked_daemons_) {
        doubts.lingering.push_back(node);
      } else if (srun_ != 0 && state == LinkState::kAbsent) {
        doubts.unmonitored.push_back(node);
      }
    }
    if (std::ranges::all_of(result_.nodes, has_left)) ending_at_ = earliest({ending_at_, Clock::now()});
    return doubts;
  }

  // A node is lost if there is a sign of trouble and its slurmd does not answer either. Neither is enough
  // alone: tasks keep running while slurmd is restarted, and while their monitor is dead.
  void find_lost_nodes() {
    const auto now = Clock::now();
    if (now < probe_at_) return;
    probe_at_ = now + kTick;
    auto states = listener_.link_states();
    const auto [troubled, lingering, unmonitored] = nodes_in_doubt(states);
    if (troubled.empty() && lingering.empty() && unmonitored.empty()) return;
    asked_daemons_ = asked_daemons_ || !lingering.empty();

    for (const auto& [node, result] : job_.probe(troubled, ProbeDepth::kHandshake))
      lose(node, states[node] == LinkState::kSilent ? now - std::chrono::seconds(kSilenceSeconds) : now);
    for (const auto& [node, result] : job_.probe(lingering, ProbeDepth::kDaemon)) lose(node, now);
    // In a step without monitors, the only sign of trouble is that the host itself stays silent.
    const auto before = std::exchange(unanswered_, job_.probe(unmonitored, ProbeDepth::kHandshake));
    for (const auto& [node, result] : unanswered_) {
      if (result == ProbeResult::kSilent && before.contains(node)) lose(node, now);
    }
    // A dying node's processes go one by one, so the first probes follow each other quickly.
    probe_pause_ = std::min<Clock::duration>(2 * probe_pause_, kProbeInterval);
    if (unanswered_.empty()) probe_at_ = Clock::now() + probe_pause_;
  }

  void lose(const std::string& node, Clock::time_point time) {
    result_.lost_nodes.insert(node);
    lost_at_ = earliest({lost_at_, time});
  }

  Words nodes_with_tasks() const {
    Words nodes;
    for (const auto& [node, state] : listener_.link_states()) {
      if (state == LinkState::kOpen && !result_.lost_nodes.contains(node)) nodes.push_back(node);
    }
    return nodes;
  }

  // srun would wait KillWait for the lost node. The next step needs only that the other nodes' tasks are
  // gone.
  void abandon() {
    listener_.end_tasks();
    for (const auto deadline = Clock::now() + kLongestDyingTime;
         !nodes_with_tasks().empty() && Clock::now() < deadline;)
      wait(kTick);
    for (const std::string& node : nodes_with_tasks()) lose(node, Clock::now());
    // A child of srun then asks the controller to kill the step, which reaches tasks that have no monitor.
    if (!has_exited()) kill(srun_, SIGKILL);
    has_exited(0);
    result_.status = 1;
    if (listener_.reports().hosts().empty()) std::this_thread::sleep_for(2s);
  }

  pid_t srun_;  // 0 once it has exited
  StepListener& listener_;
  const Allocation& job_;
  CaughtSignals& signals_;
  StepResult result_;
  bool knows_nodes_ = false;
  std::deque<std::pair<int, Clock::time_point>> caught_;

  Clock::time_point probe_at_ = Clock::now() + kProbeInterval;
  Clock::duration probe_pause_ = kTick;
  bool asked_daemons_ = false;
  std::map<std::string, ProbeResult> unanswered_;
  DueTime ending_at_;  // when a task failed, a monitor died, or the last node left
  DueTime lost_at_;
};

}  // namespace

StepResult run_step(const Words& srun, Environment environment, const Words& nodes, const Allocation& job,
                    CaughtSignals& signals) {
  StepListener listener(job.srun_ports());
  environment.set(kRestartAddressVariable, listener.address());
  environment.set(kSrunHostVariable, "127.0.0.1");
  const pid_t child = start_srun(srun, environment);
  const RaisedFileLimit limit;
  return RunningStep(child, nodes, listener, job, signals).await_end();
}

}  // namespace strain::spank
