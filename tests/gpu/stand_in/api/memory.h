#pragma once

#include <cuda_runtime_api.h>

namespace stand_in {

// cudaMalloc, for memory that is never read or written, and so need not cost the host any.
cudaError_t allocate_untouched(void** start, size_t bytes);

}  // namespace stand_in
