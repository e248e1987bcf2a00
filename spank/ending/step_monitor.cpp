#include "spank/ending/step_monitor.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

namespace strain::spank {
namespace {

// A suspected failure is judged after this delay; see decide_suspected_failures().
constexpr std::chrono::seconds kDecisionDelay(2);
// A SIGTERM this soon after the first node joins may mean that the launch has failed on another node.
constexpr std::chrono::seconds kLaunchTime(5);
constexpr int kAcceptsAtOnce = 64;
constexpr size_t kMostUnjoinedPeers = 512;

int take_number(std::string& line) { return to_number(take_word(line)).value_or(0); }

}  // namespace

StepMonitor::StepMonitor(Descriptor listener, Setup setup)
    : setup_(std::move(setup)), listener_(std::move(listener)), stop_(eventfd(0, EFD_CLOEXEC)) {
  if (setup_.watch_seconds > 0) hang_judge_.emplace(std::chrono::seconds(setup_.watch_seconds));
  publish();
  // The new thread inherits the caller's signal mask, so srun's signals still go to the thread that waits for
  // them.
  if (stop_.is_open()) thread_ = std::thread([this] { serve(); });
}

void StepMonitor::stop(int linger_seconds) {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), linger_seconds + 1);
  thread_.join();
}

StepMonitor::Summary StepMonitor::finish(int linger_seconds) {
  stop(linger_seconds);
  return {verdict_.last_line(Clock::now()),        all_joined(), joined_nodes_, verdict_.outcome(), hung_,
          !any_node_running() && !connection_lost_};
}

void StepMonitor::serve() try {
  DueTime stop_at;
  std::chrono::seconds linger{};
  while (!stop_at || keeps_serving(*stop_at)) {
    poll_peers(
        earliest({stop_at, decide_at_, kill_at_, hang_judge_ ? hang_judge_->due_time() : std::nullopt}));
    if (take_if_due(decide_at_)) decide_suspected_failures();
    if (take_if_due(kill_at_)) setup_.kill_step();
    judge_hang();
    publish();
    pollfd request{stop_.get(), POLLIN};
    if (eventfd_t value = 0; poll(&request, 1, 0) == 1 && eventfd_read(stop_.get(), &value) == 0) {
      linger = std::chrono::seconds(value - 1);
      stop_at = Clock::now() + linger;
    }
    // The time to linger starts only once there is no healthy node left to wait for.
    if (stop_at && waits_for_nodes()) stop_at = Clock::now() + std::max(linger, std::chrono::seconds(1));
  }
} catch (const std::exception& error) {
  setup_.print_error(error.what());
}

bool StepMonitor::keeps_serving(Clock::time_point stop_at) const {
  if (waits_for_nodes()) return true;
  if (Clock::now() >= stop_at) return false;
  return verdict_.outcome() == Verdict::kFailed ? any_node_running() : setup_.outlives_nodes && !all_joined();
}

bool StepMonitor::waits_for_nodes() const {
  return setup_.outlives_nodes && any_node_running() &&
         !(verdict_.outcome() == Verdict::kFailed && setup_.ends_step);
}

void StepMonitor::poll_peers(DueTime deadline) {
  std::vector<pollfd> events{{listener_.get(), POLLIN}, {stop_.get(), POLLIN}};
  for (const Peer& peer : peers_) events.push_back(peer.channel.events());
  poll(events.data(), events.size(), milliseconds_until(deadline));
  auto peer = peers_.begin();
  for (size_t i = 2; i < events.size(); ++i) {
    const bool stays = events[i].revents == 0 || read_lines(*peer);
    connection_lost_ = connection_lost_ || (!stays && peer->joined && !peer->left);
    peer = stays ? std::next(peer) : peers_.erase(peer);
  }
  for (int count = 0; events[0].revents != 0 && count < kAcceptsAtOnce; ++count) {
    Channel channel = Channel::accept(listener_);
    if (!channel.is_open()) break;
    peers_.push_back({std::move(channel)});
    if (peers_.size() > joined_ranks_.size() + kMostUnjoinedPeers)
      peers_.erase(std::ranges::find_if(peers_, [](const Peer& one) { return !one.joined; }));
  }
}

bool StepMonitor::read_lines(Peer& peer) {
  while (auto line = peer.channel.next_line()) {
    if (peer.joined) {
      handle_report(peer, *line);
    } else if (!handle_first_line(peer, *line)) {
      return false;
    }
    publish();  // This must precede the acknowledgement, after which Slurm may learn of the task's exit.
    peer.channel.send(report::kAcknowledged);
  }
  return peer.channel.is_open();
}

bool StepMonitor::handle_first_line(Peer& peer, std::string line) {
  const std::string token = take_word(line), kind = take_word(line);
  if (!matches_secret(token,
                      kind == report::kExplained ? setup_.secrets.task_token : setup_.secrets.node_token))
    return false;
  if (kind == report::kJoin) return handle_join(peer, line);
  if (kind == report::kExplained) restart_link_.send(join({kind, line}, " "));
  if (kind == report::kExplained) verdict_.note_explanation(line, Clock::now());
  // A refusal is printed as the step's last line. If the step keeps running, that may be much later, so it is
  // also printed now.
  if (kind == report::kRefusal && verdict_.note_refusal(line)) {
    if (!setup_.ends_step) setup_.print_error(line);
    blame(line.substr(0, line.find(':')), line);
  }
  if (kind == report::kWarning) warn_once(line.substr(0, line.find(':')), line.substr(line.find(':') + 1));
  if (kind == report::kLost && !lost_task_) {
    const int wait_status = take_number(line);
    lost_task_ = {wait_status, line};
    decide_at_ = Clock::now() + kDecisionDelay;
  }
  return true;
}

bool StepMonitor::handle_join(Peer& peer, std::string line) {
  peer.first_rank = take_number(line);
  if (!joined_ranks_.insert(peer.first_rank).second) return false;
  joined_tasks_ += take_number(line);
  if (joined_nodes_.empty()) first_joined_at_ = Clock::now();
  step_tasks_ = take_number(line);
  joined_nodes_.insert(line);
  if (hang_judge_) hang_judge_->join(peer.first_rank, line, Clock::now());
  peer.joined = true;
  for (const std::string& state : published_) peer.channel.send(state);
  return true;
}

void StepMonitor::handle_report(Peer& peer, std::string line) {
  const std::string kind = take_word(line);
  if (kind == report::kSignal) pass_on_signal(take_number(line));
  if (kind == report::kStopping) verdict_.note_stopping();
  if (kind == report::kSaved) tasks_may_be_saving_ = true;
  if (kind == report::kLeave) peer.left = true;
  if (kind == report::kLeave && hang_judge_) hang_judge_->leave(peer.first_rank);
  if (kind == report::kWatch) handle_watch_report(peer, line);
  if (kind == report::kUsage && setup_.on_usage) setup_.on_usage(line);
  if (kind == report::kFailed) {
    const int wait_status = take_number(line);
    note_failure(wait_status, line);
  }
}

// Every node is told of the signal at once. Otherwise a node that Slurm's signal has not reached yet could
// report a failure when its task exits because a peer has died of the signal.
void StepMonitor::pass_on_signal(int signal) {
  const auto now = Clock::now();
  if (signalled_at_.contains(signal) && now - signalled_at_[signal] < std::chrono::seconds(1)) return;
  signalled_at_[signal] = now;
  verdict_.note_signal(signal, now);
  tasks_may_be_saving_ = true;
  tell_nodes(report::kSignal + (" " + std::to_string(signal)));
  if (signal == SIGTERM && setup_.kill_on_bad_exit && now - first_joined_at_ < kLaunchTime) {
    terminated_at_start_ = true;
    decide_at_ = now + kDecisionDelay;
  }
}

void StepMonitor::note_failure(int wait_status, const std::string& text) {
  if (step_tasks_ == 1) return;  // With one task, srun's own message is enough.
  const bool was_running = verdict_.outcome() == Verdict::kRunning;
  const std::string line = verdict_.note_failure(wait_status, text, Clock::now());
  if (!line.empty()) setup_.print_error(line);
  // The text starts with the result of name_task(), "rank N on node NODE".
  constexpr size_t kNodeWord = 4;
  const Words words = split(text, " ");
  if (was_running && verdict_.outcome() == Verdict::kFailed)
    blame(words.size() > kNodeWord ? words[kNodeWord] : "", verdict_.cause());
}

void StepMonitor::blame(const std::string& node, const std::string& cause) {
  if (setup_.ends_step) hang_judge_.reset();
  restart_link_.send(join({report::kBlame, node, cause}, " "));
}

void StepMonitor::warn_once(const std::string& topic, const std::string& text) {
  if (warning_topics_.insert(topic).second) setup_.print_warning(text);
}

void StepMonitor::tell_nodes(const std::string& line) {
  for (Peer& peer : peers_) {
    if (peer.joined) peer.channel.send(line);
  }
}

void StepMonitor::handle_watch_report(const Peer& peer, std::string line) {
  if (!hang_judge_) return;
  hang_judge_->hear(peer.first_rank, line, Clock::now());
  if (take_word(line) == report::kWatchProblem)
    warn_once("sampler",
              "--deepspeed-watch will miss a hang in which a rank keeps its core busy, as it does in NCCL: " +
                  line);
}

void StepMonitor::judge_hang() {
  if (!hang_judge_) return;
  if (const auto diagnosis = hang_judge_->take_verdict(Clock::now())) {
    hang_judge_.reset();
    setup_.print_error(diagnosis->summary);
    std::fprintf(stderr, "%s\n", diagnosis->details.c_str());
    if (verdict_.outcome() != Verdict::kFailed) blame(diagnosis->blamed_node, diagnosis->summary);
    verdict_.note_hang(diagnosis->summary);
    hung_ = setup_.ends_step = true;
    if (setup_.kill_step) kill_at_ = Clock::now() + std::chrono::seconds(setup_.kill_seconds);
  } else if (hang_judge_->suspects_hang(Clock::now())) {
    if (!all_joined()) {
      warn_once("unwatched",
                "the ranks that --deepspeed-watch can see make no progress, but it leaves the step alone "
                "because some nodes have never reported; `strainctl stacks` shows where the ranks are");
    } else if (const auto request = hang_judge_->ask_for_stacks(Clock::now())) {
      tell_nodes(join({report::kWatch, *request}, " "));
    }
  }
}

void StepMonitor::decide_suspected_failures() {
  // A task died together with its monitor. That is a failure only if other nodes are still running, since a
  // SIGKILL from Slurm to the whole step would have killed their monitors too.
  if (lost_task_ && any_node_running()) note_failure(lost_task_->wait_status, lost_task_->text);
  // An early SIGTERM while some nodes have not joined comes from srun's -K, after a node without the plugin
  // failed. No task has run long enough to have anything to save.
  launch_failed_ = launch_failed_ || (terminated_at_start_ && !all_joined());
}

// Sends the step's state to every node if it has changed.
void StepMonitor::publish() {
  const bool all_connected = all_joined() && !connection_lost_;
  const bool failed = verdict_.outcome() == Verdict::kFailed || launch_failed_;
  if (setup_.kill_on_bad_exit)
    setup_.kill_on_bad_exit(!all_connected && !failed && !lost_task_ && !tasks_may_be_saving_);
  Words states{report::kConnected + std::string(all_connected ? " all" : " some")};
  if (verdict_.outcome() == Verdict::kStopping) states.emplace_back(report::kStopping);
  if (failed) states.emplace_back(report::kEnd);
  if (hung_) states.emplace_back(report::kHung);
  if (states == published_) return;
  if (failed && setup_.ends_step && setup_.kill_step && std::ranges::count(published_, report::kEnd) == 0)
    kill_at_ = Clock::now() + std::chrono::seconds(setup_.kill_seconds);
  published_ = states;
  for (const std::string& state : states) tell_nodes(state);
}

bool StepMonitor::all_joined() const { return step_tasks_ > 0 && joined_tasks_ >= step_tasks_; }

bool StepMonitor::any_node_running() const {
  return std::ranges::any_of(peers_, [](const Peer& peer) { return peer.joined && !peer.left; });
}

}  // namespace strain::spank
