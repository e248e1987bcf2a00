#pragma once

#include <functional>
#include <memory>

#include "runtime/stream.h"

namespace strain {

// A stream whose work is functions on the host.
class HostStream : public Stream {
 public:
  // After `work` throws, later work is dropped and every later event carries the exception.
  virtual void run(std::function<void()> work) = 0;

  void wait(const Event& event) final;
  void copy(void* to, const void* from, int64_t bytes) final;
};

// A stream with a thread of its own. Its destructor waits for the work that was issued.
std::unique_ptr<HostStream> make_worker_stream();

// A stream that is the calling thread: work is done, or has thrown, when the call that issues it returns.
std::unique_ptr<HostStream> make_inline_stream();

}  // namespace strain
