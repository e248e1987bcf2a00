#include "spank/ending/hang_judge.h"

#include "spank/ending/channel.h"
#include "spank/ending/reports.h"
#include "spank/watch/progress.h"

namespace strain::spank {
namespace {

// A watcher confirms its state as soon as it has finished its current look, and may then take much longer to
// read the stacks.
constexpr std::chrono::seconds kConfirmationTime(5), kCollectionTime(60);

constexpr size_t kMostStacksShown = 8;

}  // namespace

void HangJudge::join(int watcher, const std::string& node, Clock::time_point now) {
  watchers_[watcher] = {.stacks = {.node = node}, .heard_at = now};
}

void HangJudge::hear(int watcher, std::string line, Clock::time_point now) {
  Watched& watched = watchers_.at(watcher);
  const std::string kind = take_word(line);
  watched.heard_at = now;
  if (kind == report::kWaiting) watched.waiting = true;
  if (kind == report::kWorking) {
    watched.waiting = false;
    asked_at_.reset();
  }
  if (kind == report::kStacksBegin) watched.stacks = {.node = watched.stacks.node};
  if (kind == report::kStacksPart) watched.stacks.decode(line);
  if (kind == report::kStacksEnd) watched.stacks.answered = to_number(line) == round_;
}

// The end of a task is progress, so it calls off a verdict too.
void HangJudge::leave(int watcher) {
  Watched& watched = watchers_.at(watcher);
  watched.left = watched.stacks.answered = true;
  asked_at_.reset();
  left_at_ = watched.heard_at;
}

bool HangJudge::suspects_hang(Clock::time_point now) const {
  if (left_at_ && now - *left_at_ < limit_) return false;
  bool any_waits = false;
  for (const auto& [rank, watched] : watchers_) {
    const bool silent = now - watched.heard_at > limit_;
    if (watched.left || silent) continue;
    if (!watched.waiting) return false;
    any_waits = true;
  }
  return any_waits;
}

std::optional<std::string> HangJudge::ask_for_stacks(Clock::time_point now) {
  if (asked_at_) return std::nullopt;
  asked_at_ = now;
  for (auto& [rank, watched] : watchers_) {
    if (!watched.left) watched.stacks = {.node = watched.stacks.node};
  }
  return report::kSendStacks + (" " + std::to_string(++round_));
}

DueTime HangJudge::due_time() const {
  if (!asked_at_) return std::nullopt;
  Clock::time_point due = *asked_at_;
  for (const auto& [rank, watched] : watchers_) {
    if (watched.stacks.answered) continue;
    if (watched.heard_at > *asked_at_) return *asked_at_ + kCollectionTime;
    due = *asked_at_ + watch::look_interval(limit_) + kConfirmationTime;
  }
  return due;
}

std::optional<watch::Diagnosis> HangJudge::take_verdict(Clock::time_point now) {
  const DueTime due = due_time();
  if (!due || now < *due) return std::nullopt;
  const auto asked_at = std::exchange(asked_at_, std::nullopt);
  std::vector<watch::NodeStacks> nodes;
  nodes.reserve(watchers_.size());
  bool any_confirms = false;
  for (const auto& [rank, watched] : watchers_) {
    nodes.push_back(watched.stacks);
    any_confirms = any_confirms || (!watched.left && watched.heard_at > asked_at);
  }
  // If all have fallen silent at once, the job has been suspended.
  if (!any_confirms) return std::nullopt;
  watch::Diagnosis diagnosis = watch::diagnose(nodes, kMostStacksShown);
  diagnosis.summary.insert(0, "no progress for " + std::to_string(limit_.count()) + " seconds: ");
  return diagnosis;
}

}  // namespace strain::spank
