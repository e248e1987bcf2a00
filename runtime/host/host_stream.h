#pragma once

#include <functional>
#include <memory>

#include "runtime/stream.h"

namespace strain {

// A HostStream runs functions on the CPU.
class HostStream : public Stream {
 public:
  // After `work` throws, later work is dropped and every later event carries the exception.
  virtual void run(std::function<void()> work) = 0;

  // From this point in the stream on, its thread calls `poll` 20 times a second while it has no work. An
  // empty function ends that. A stream without a thread of its own never calls it.
  virtual void poll_while_idle(std::function<void()> poll) = 0;

  void wait(const Event& event) final;
  void copy(void* to, const void* from, int64_t bytes) final;
};

// Creates a stream with a thread of its own. Its destructor waits for the work that was issued.
std::unique_ptr<HostStream> make_worker_stream();

// Creates a stream that runs work on the calling thread, inside the call that issues it.
std::unique_ptr<HostStream> make_inline_stream();

}  // namespace strain
