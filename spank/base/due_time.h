#pragma once

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <optional>

namespace strain::spank {

using Clock = std::chrono::steady_clock;

// A deadline. An empty value means "never".
using DueTime = std::optional<Clock::time_point>;

inline DueTime earliest(std::initializer_list<DueTime> deadlines) {
  DueTime first;
  for (const DueTime& deadline : deadlines) {
    if (deadline && (!first || *deadline < *first)) first = deadline;
  }
  return first;
}

// If the deadline has passed, clears it and returns true.
inline bool take_if_due(DueTime& deadline) {
  if (!deadline || Clock::now() < *deadline) return false;
  deadline.reset();
  return true;
}

// Returns the timeout to pass to poll().
inline int milliseconds_until(const DueTime& deadline) {
  if (!deadline) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now());
  return static_cast<int>(std::max<int64_t>(0, left.count()));
}

}  // namespace strain::spank
