#include "runtime/watch/attendance.h"

#include <fmt/core.h>

#include <sstream>

namespace strain {

std::string Standing::encoded() const {
  return fmt::format("{} {} {} {}", joined[kExchanges], joined[kCollectives], since_busy.count(), waits_in);
}

std::optional<Standing> Standing::decode(const std::string& text) {
  Standing standing;
  int64_t since_busy_ms = 0;
  std::istringstream words(text);
  if (!(words >> standing.joined[kExchanges] >> standing.joined[kCollectives] >> since_busy_ms)) {
    return std::nullopt;
  }
  standing.since_busy = std::chrono::milliseconds(since_busy_ms);
  std::getline(words >> std::ws, standing.waits_in);
  return standing;
}

Standing Attendance::standing() const {
  Standing standing;
  for (size_t i = 0; i < lanes_.size(); ++i) {
    standing.joined[i] = lanes_[i].joined();
    if (const Operation* operation = lanes_[i].wait().operation) standing.waits_in = operation->name;
  }
  if (busy_ > 0) {
    standing.since_busy = {};
  } else if (const Clock::time_point last = last_busy_; last != Clock::time_point::min()) {
    standing.since_busy = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - last);
  }
  return standing;
}

}  // namespace strain
