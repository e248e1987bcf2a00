#include "spank/restart/step_reports.h"

#include <sys/wait.h>

#include <csignal>

#include "spank/ending/reports.h"
#include "spank/ending/restart_link.h"

namespace strain::spank {
namespace {

// A shell exits with 128 plus the signal that killed its command.
bool died_of_sigkill(int wait_status) {
  return (WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128) == SIGKILL;
}

}  // namespace

std::string StepReports::greet(std::string line, Clock::time_point now) {
  if (take_word(line) != report::kNodeLink) return "";
  std::string node = take_word(line);
  hosts_[node] = take_word(line);
  size_.nodes = to_number(take_word(line)).value_or(0);
  size_.tasks = to_number(line).value_or(0);
  if (!started_at_) started_at_ = now;
  return node;
}

void StepReports::note(const std::string& node, std::string line, Clock::time_point now) {
  const std::string kind = take_word(line);
  if (kind == report::kSignal) signalled_at_[to_number(line, 1, NSIG).value_or(0)] = now;
  if (kind == report::kStopping && !first_exit_) stopping_ = true;
  if (kind == report::kFailed && !first_exit_) {
    killed_ = died_of_sigkill(to_number(take_word(line)).value_or(0));
    first_exit_ = {node, line};
  }
  if (kind == report::kBlame && !verdict_) {
    const std::string blamed = take_word(line);
    verdict_ = {blamed, line};
  }
  if (kind == report::kExplained && !explanation_) explanation_ = {node_named_in(line), line};
  if (!failed_at_ && (first_exit_ || verdict_ || explanation_)) failed_at_ = now;
}

// The trainer's messages name the likeliest culprit first, as in "rank 3 on host2: ..." or "... has waited
// 600 s for rank 3 on host2 (no answer...".
std::string StepReports::node_named_in(const std::string& text) const {
  const Words words = split(text, " :,()");
  for (size_t at = 3; at < words.size(); ++at) {
    if (words[at - 1] != "on") continue;
    for (const auto& [node, host] : hosts_) {
      if (words[at] == node || words[at] == host) return node;
    }
  }
  return "";
}

// The trainer knows best, because a rank that finds a hang ends the step with a failure of its own.
std::optional<StepReports::Finding> StepReports::best_finding() const {
  return explanation_ ? explanation_ : verdict_ ? verdict_ : first_exit_;
}

std::string StepReports::cause() const { return best_finding().value_or(Finding()).cause; }

std::string StepReports::blamed_node() const { return best_finding().value_or(Finding()).node; }

}  // namespace strain::spank
