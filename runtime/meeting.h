#pragma once

#include "runtime/job.h"

namespace strain {

// A way for ranks to reach each other, which is all that a Job of several needs.
class Meeting {
 public:
  Meeting() = default;
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  virtual ~Meeting() = default;

  virtual const Identity& self() const = 0;

  // Everyone's bytes, in rank order. Throws if a rank has gone, or has not come within `patience`.
  virtual std::vector<std::string> exchange(std::string_view mine, std::chrono::milliseconds patience) = 0;

  // Has every rank ended. Any thread may call it, and it may never return.
  virtual void abort() = 0;
};

// If `arrive` throws, this prints the cause and throws JobFailed.
std::unique_ptr<Job> join_meeting(const std::function<std::unique_ptr<Meeting>()>& arrive,
                                  const Patience& patience);

}  // namespace strain
