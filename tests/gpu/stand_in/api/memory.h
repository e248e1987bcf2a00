#pragma once

#include <cuda_runtime_api.h>

namespace stand_in {

// Works like cudaMalloc, for memory that is never read or written and so takes none of the host's.
cudaError_t allocate_untouched(void** start, size_t bytes);

}  // namespace stand_in
