#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace strain {

// A point in a stream's work. Only Stream::record makes one, so an event that was never recorded cannot be
// waited for. Copies refer to the same point. A default event has already passed.
class Event {
 public:
  class State {
   public:
    virtual ~State() = default;
    virtual bool passed() const = 0;
    virtual void wait() const = 0;
  };

  Event() = default;
  explicit Event(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  // Whether wait() would return, or throw, at once.
  bool passed() const { return !state_ || state_->passed(); }

  // Blocks the calling thread. Throws the failure of any work that came before the event.
  void wait() const {
    if (state_) state_->wait();
  }

  const State* state() const { return state_.get(); }

 private:
  std::shared_ptr<const State> state_;
};

// Work that runs in the order in which it was issued, and in no order with other streams but what events
// give. Only the training thread issues work.
class Stream {
 public:
  virtual ~Stream() = default;

  // The point after everything issued so far.
  virtual Event record() = 0;

  // Later work runs after `event`. A CUDA stream cannot wait for a host stream, so there the caller does.
  virtual void wait(const Event& event) = 0;

  // Either end is memory of the stream's device, or pinned host memory.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
};

}  // namespace strain
