#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace strain {

struct Transfer {
  enum Direction { kRead, kWrite };

  Direction direction;
  int descriptor;
  int64_t offset;
  std::span<std::byte> bytes;
};

// A way to move bytes to and from a file, for one thread at a time.
class IoQueue {
 public:
  virtual ~IoQueue() = default;

  // Returns 0 once all is done, or an errno value once nothing is in flight any more.
  virtual int run(const Transfer& transfer) = 0;
};

// Keeps many requests in flight, which a drive needs to reach its speed. Null where the kernel refuses
// io_uring, as container runtimes and hardened sites have it do, or in a build without liburing.
std::unique_ptr<IoQueue> make_uring_queue();

}  // namespace strain
