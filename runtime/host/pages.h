#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace strain {

// Fresh pages of host memory, huge ones where the kernel has them. Null for no bytes.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

}  // namespace strain
