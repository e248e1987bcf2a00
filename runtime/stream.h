#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace strain {

// An Event marks a point in a stream's work. Only Stream::record creates one, so it is impossible to wait for
// an event that was never recorded. Copies refer to the same point. A default event has already passed.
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

  // Returns whether wait() would return or throw at once.
  bool passed() const { return !state_ || state_->passed(); }

  // Blocks the calling thread. Throws the failure of any work that came before the event.
  void wait() const {
    if (state_) state_->wait();
  }

  const State* state() const { return state_.get(); }

 private:
  std::shared_ptr<const State> state_;
};

// A Stream runs work in the order in which it was issued. Only events order it with the work of other
// streams. Only the training thread issues work.
class Stream {
 public:
  virtual ~Stream() = default;

  // Returns an event that passes once all the work issued so far is done.
  virtual Event record() = 0;

  // Makes later work run after `event`. A CUDA stream cannot wait for a host stream, so in that case the
  // calling thread blocks instead.
  virtual void wait(const Event& event) = 0;

  // Each of `to` and `from` must be memory of the stream's device, or pinned host memory.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
};

}  // namespace strain
