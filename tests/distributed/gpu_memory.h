#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace strain::test {

// Memory of the current GPU. The trainer takes its own from LibTorch, so the runtime offers none.
std::shared_ptr<std::byte> allocate_on_gpu(int64_t bytes);

}  // namespace strain::test
