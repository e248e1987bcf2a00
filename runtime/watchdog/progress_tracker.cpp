#include "runtime/watchdog/progress_tracker.h"

#include <fmt/core.h>

#include <sstream>

namespace strain {

std::string RankStatus::encoded() const {
  return fmt::format("{} {} {} {}", joined[kExchanges], joined[kCollectives], since_busy.count(), waits_in);
}

std::optional<RankStatus> RankStatus::decode(const std::string& text) {
  RankStatus status;
  int64_t since_busy_ms = 0;
  std::istringstream words(text);
  if (!(words >> status.joined[kExchanges] >> status.joined[kCollectives] >> since_busy_ms)) {
    return std::nullopt;
  }
  status.since_busy = std::chrono::milliseconds(since_busy_ms);
  std::getline(words >> std::ws, status.waits_in);
  return status;
}

RankStatus ProgressTracker::status() const {
  RankStatus status;
  for (size_t i = 0; i < counters_.size(); ++i) {
    status.joined[i] = counters_[i].joined();
    if (const Operation* operation = counters_[i].wait().operation) status.waits_in = operation->name;
  }
  if (busy_ > 0) {
    status.since_busy = {};
  } else if (const Clock::time_point last = last_busy_; last != Clock::time_point::min()) {
    status.since_busy = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - last);
  }
  return status;
}

}  // namespace strain
