#include "runtime/disk/io_queue.h"

namespace strain {

std::unique_ptr<IoQueue> make_uring_queue() { return nullptr; }

}  // namespace strain
