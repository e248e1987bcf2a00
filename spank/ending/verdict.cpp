#include "spank/ending/verdict.h"

namespace strain::spank {
namespace {

// A program exits within this time of explaining its failure. A later failure belongs to another program that
// the task has run since.
constexpr std::chrono::seconds kExplanationLifetime(20);

// The trainer may ask Slurm to kill the step, in which case no failure is reported and its explanation is the
// only cause. If a node is unreachable, srun then waits for KillWait, so the explanation stays valid for this
// long.
constexpr std::chrono::minutes kLongestShutdown(5);

}  // namespace

void Verdict::note_stopping() {
  if (outcome_ == kRunning) outcome_ = kStopping;
}

bool Verdict::explained_within(Clock::duration time, Clock::time_point now) const {
  return !explanation_.empty() && now - explained_at_ < time;
}

void Verdict::note_explanation(const std::string& text, Clock::time_point now) {
  if (explained_within(kExplanationLifetime, now)) return;
  explanation_ = text;
  explained_at_ = now;
}

std::string Verdict::note_failure(int wait_status, const std::string& text, Clock::time_point now) {
  if (signals_.caused(wait_status, now)) note_stopping();
  if (outcome_ != kRunning) return "";
  outcome_ = kFailed;
  const bool explained = explained_within(kExplanationLifetime, now);
  cause_ = explained ? explanation_ : text;
  return explained ? "" : "first failure: " + text;
}

bool Verdict::note_refusal(const std::string& text) {
  if (outcome_ == kFailed) return false;
  outcome_ = kFailed;
  cause_ = text;
  return true;
}

void Verdict::note_hang(const std::string& text) {
  if (outcome_ != kFailed) cause_ = text;
  outcome_ = kFailed;
}

std::string Verdict::last_line(Clock::time_point now) const {
  if (outcome_ != kFailed && !explained_within(kLongestShutdown, now)) return "";
  return "the step failed: " + (outcome_ == kFailed ? cause_ : explanation_);
}

}  // namespace strain::spank
