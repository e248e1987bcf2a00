// `strainctl run`, which runs a step again after a failure, without the nodes to blame.
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "spank/ending/step_signals.h"
#include "spank/restart/history.h"
#include "spank/restart/node_pool.h"
#include "spank/restart/progress.h"
#include "spank/step/secrets.h"
#include "spank/strainctl/commands.h"
#include "spank/strainctl/run_step.h"

namespace strain::spank {
namespace {

constexpr int kDefaultRestarts = 10;
constexpr size_t kMostNodesNamed = 8;

// An exit this soon after a signal is a response to it, unless the step's monitors say otherwise.
constexpr std::chrono::seconds kSignalResponseTime(60);

struct RestartPolicy {
  int restarts = kDefaultRestarts;
  bool shrink = false;
  std::string progress_path;
};

void say(const std::string& text) { std::fprintf(stderr, "strainctl: %s\n", text.c_str()); }

std::string name_nodes(Words nodes) {
  const size_t count = nodes.size();
  nodes.resize(std::min(count, kMostNodesNamed));
  return join(nodes, ",") +
         (count > nodes.size() ? " and " + std::to_string(count - nodes.size()) + " more" : "");
}

Words without(Words nodes, const Words& others) {
  const std::set<std::string> dropped(others.begin(), others.end());
  std::erase_if(nodes, [&](const std::string& node) { return dropped.contains(node); });
  return nodes;
}

double to_seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

Attempt judge(const StepResult& step) {
  const StepReports& reports = step.reports;
  const std::string exit = "srun exited with status " + std::to_string(step.status);
  if (!step.lost_nodes.empty())
    return {Attempt::kLostNode, 1, "lost " + name_nodes({step.lost_nodes.begin(), step.lost_nodes.end()})};
  if (!reports.failed()) {
    if (step.status == 0) return {Attempt::kFinished, 0, "finished"};
    if (step.status == kStoppedStatus) return {Attempt::kStopped, step.status, "stopped with status 75"};
    const bool signalled = step.signalled_at && Clock::now() - *step.signalled_at < kSignalResponseTime;
    if (reports.stopping() || (signalled && !reports.failed_at()))
      return {Attempt::kStopped, step.status, exit + " after a signal"};
  }
  const bool killed = reports.failed_at() ? reports.was_killed() : step.status == 128 + SIGKILL;
  // srun returns the highest of the tasks' statuses, which may be that of a task that saved and stopped.
  const int status = step.status == 0 || step.status == kStoppedStatus ? 1 : step.status;
  return {killed ? Attempt::kKilled : Attempt::kFailed, status,
          reports.cause().empty() ? exit : reports.cause()};
}

class Restarter {
 public:
  Restarter(RestartPolicy policy, const Words& srun, const Environment& slurm)
      : policy_(std::move(policy)),
        environment_(slurm),
        command_(srun, slurm),
        job_(slurm),
        pool_(without(job_.nodes(), command_.excluded_nodes()), slurm.get("SLURMD_NODENAME")) {
    environment_.set("STRAIN_RESTART_ID", Secrets::generate().task_token.substr(0, 16));
    const Words required = command_.required_nodes();
    changes_.full_size = command_.size(static_cast<int>(pool_.alive().size()));
    nodes_ = pool_.choose(changes_.full_size.nodes, required, false);
    if (required.empty() && nodes_.size() < job_.nodes().size()) use_nodes(nodes_);
  }

  int run() {
    Attempt last;
    std::string reason;
    do {
      last = attempt();
      history_.add(last);
    } while (last.failed() && (reason = prepare_restart(last)).empty());
    if (history_.size() == 1 && !last.failed()) return last.status;
    say(join(history_.summary(), "\n"));
    if (!reason.empty()) say("not restarting: " + reason);
    return last.status;
  }

 private:
  // The step is told that the job has only these nodes. Slurm's PMIx plugin compares one node's index in the
  // job with another's in the step to decide which of them connects, and a fence hangs if neither does.
  void use_nodes(const Words& nodes) {
    changes_.nodes = nodes_ = nodes;
    environment_.set("SLURM_JOB_NODELIST", join(nodes, ","));
    environment_.set("SLURM_JOB_NUM_NODES", std::to_string(nodes.size()));
  }

  SaveTime last_save() const {
    if (!policy_.progress_path.empty()) return newest_file(policy_.progress_path);
    return newest_checkpoint(command_.output_folder());
  }

  Attempt attempt() {
    environment_.set("STRAIN_RESTART_COUNT", std::to_string(history_.size()));
    const SaveTime before = last_save();
    const StepResult step = run_step(command_.with(changes_), environment_, nodes_, job_, signals_);
    nodes_ = step.nodes;
    if (history_.size() == 0 && step.reports.all_joined()) changes_.full_size = step.reports.size();
    signalled_since_failure_ = step.signalled_at > step.ended_at;

    Attempt result = judge(step);
    result.nodes = nodes_.size();
    result.started = to_seconds(step.started_at - started_at_);
    result.ended = to_seconds(step.ended_at - started_at_);
    result.unsaved_seconds = result.ended - result.started;
    const SaveTime after = last_save();
    if (after) result.saved = after != before;
    if (after && after != before) {
      const auto age =
          std::filesystem::file_time_type::clock::now() - *after - (Clock::now() - step.ended_at);
      result.unsaved_seconds = std::clamp(to_seconds(age), 0.0, result.unsaved_seconds);
    }
    if (result.failed()) note_culprits(step);
    return result;
  }

  void note_culprits(const StepResult& step) {
    for (const std::string& node : step.lost_nodes) pool_.lose(node);
    if (!step.lost_nodes.empty()) return;
    if (!step.reports.blamed_node().empty()) return pool_.blame(step.reports.blamed_node());
    if (nodes_.size() == 1) return pool_.blame(nodes_[0]);
    if (step.reports.hosts().empty()) return;
    // These nodes could not start their tasks.
    for (const std::string& node : nodes_) {
      if (!step.reports.hosts().contains(node)) pool_.blame(node);
    }
  }

  // A spare may have died unnoticed, so each choice is probed.
  Words choose_nodes() {
    for (const std::string& node : without(pool_.alive(), job_.nodes())) pool_.lose(node);
    while (true) {
      Words nodes = pool_.choose(changes_.full_size.nodes, nodes_, policy_.shrink);
      const auto dead = job_.probe(nodes, ProbeDepth::kHandshake);
      if (dead.empty()) return nodes;
      for (const auto& [node, result] : dead) pool_.lose(node);
    }
  }

  // Returns why the step must not run again, or "".
  std::string prepare_restart(Attempt& last) {
    if (signals_.told_to_end()) return "a signal has told the job to end";
    if (history_.size() > policy_.restarts)
      return "--restarts allows " + count_of(static_cast<size_t>(policy_.restarts), "restart");
    job_.refresh();
    if (!job_.is_running()) return "the job is ending";

    const Words next = choose_nodes(), left_out = without(nodes_, next);
    if (history_.is_stuck(!left_out.empty())) {
      return "the step has failed " + std::to_string(history_.repeats()) + " times in a row " +
             (last.saved
                  ? "with no new checkpoint between them"
                  : "after about the same time; if it does save its work, name the place with --progress");
    }
    if (next.empty()) return "all of the job's nodes are lost";
    if (std::ssize(next) < changes_.full_size.nodes && !policy_.shrink) {
      return "the step needs " + count_of(changes_.full_size.nodes, "node") + ", and the job has " +
             std::to_string(next.size()) + " left; give the job spare nodes, or give strainctl run --shrink";
    }
    // A warning of the time limit would be lost, since the next step was not there to get it.
    if (!signals_.take().empty() || signalled_since_failure_) {
      if (!signals_.told_to_end()) last.status = kStoppedStatus;
      return "a signal came while no step was running";
    }

    say("attempt " + std::to_string(history_.size()) + " failed: " + last.cause);
    say("restart " + std::to_string(history_.size()) + " of " + std::to_string(policy_.restarts) + ", on " +
        count_of(next.size(), "node") + describe_change(left_out, without(next, nodes_)));
    if (!pool_.lost().empty() && !std::exchange(changes_.overlaps_lost_step, true))
      say("unless the job was submitted with --no-kill, Slurm will end it when it notices the lost node");
    changes_.is_restart = true;
    use_nodes(next);
    return "";
  }

  static std::string describe_change(const Words& left_out, const Words& added) {
    return (left_out.empty() ? "" : ", without " + name_nodes(left_out)) +
           (added.empty() ? "" : ", with " + name_nodes(added));
  }

  RestartPolicy policy_;
  Environment environment_;
  SrunCommand command_;
  Allocation job_;
  NodePool pool_;
  CaughtSignals signals_;
  History history_;
  StepChanges changes_;
  Words nodes_;  // those of the running or the last step
  bool signalled_since_failure_ = false;
  Clock::time_point started_at_ = Clock::now();
};

}  // namespace

int run_command(const Words& words) {
  const Arguments arguments = parse_arguments(words, {{"restarts", "N", OptionSpec::kRequired},
                                                      {"shrink", "", OptionSpec::kNone},
                                                      {"progress", "PATH", OptionSpec::kRequired}});
  RestartPolicy policy{.shrink = arguments.has("shrink"), .progress_path = arguments.get("progress")};
  if (arguments.has("restarts")) {
    const auto restarts = to_number(arguments.get("restarts"));
    if (!restarts)
      throw Refusal("--restarts needs a number from 0 up, not " + quote(arguments.get("restarts")));
    policy.restarts = *restarts;
  }
  if (arguments.has("progress") && policy.progress_path.empty())
    throw Refusal("--progress needs the file or folder in which the program saves its work");
  return Restarter(policy, arguments.rest, Environment(environ)).run();
}

}  // namespace strain::spank
