#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace strain {

// Maps fresh host memory, in huge pages if the kernel has them. Returns null if `bytes` is 0.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

}  // namespace strain
