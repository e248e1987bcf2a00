#include "runtime/error.h"
#include "tests/distributed/gpu_memory.h"

namespace strain::test {

std::shared_ptr<std::byte> allocate_on_gpu(int64_t) { throw Error("this build has no CUDA."); }

}  // namespace strain::test
