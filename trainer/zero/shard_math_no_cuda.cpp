#include <stdexcept>

#include "trainer/zero/shard_math.h"

namespace strain {

std::unique_ptr<ShardMath> cuda_shard_math(int /*ordinal*/) {
  throw std::logic_error("a build without CUDA has opened a GPU");
}

}  // namespace strain
