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

// Reads and writes files. Only one thread at a time may use a queue.
class IoQueue {
 public:
  virtual ~IoQueue() = default;

  // Returns 0 once the whole transfer is done. After a failure it returns an errno value, once no request is
  // in flight any more.
  virtual int run(const Transfer& transfer) = 0;
};

// Returns a queue that keeps many requests in flight, which a drive needs to reach its full speed. Returns
// null in a build without liburing, or if the kernel refuses io_uring, as it often does in containers and at
// hardened sites.
std::unique_ptr<IoQueue> make_uring_queue();

}  // namespace strain
