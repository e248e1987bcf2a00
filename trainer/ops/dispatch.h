// Helpers that pass tensors to the row kernels of their device.
#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/cpu/rows.h"
#include "trainer/kernels/cuda/rows.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/dtype.h"

namespace strain::ops {

inline Rows rows_of(const at::Tensor& x) {
  TORCH_INTERNAL_ASSERT(x.is_contiguous());
  return {x.size(0), x.size(1), dtype_of(x.scalar_type())};
}

// Returns how many teams share the rows, if each sums a gradient of `width` weights over its own. Together
// the sums fit in a GPU's L2 cache.
inline int64_t teams_for(int64_t rows, int64_t width) {
  constexpr int64_t kLeastRowsPerTeam = 4, kMostSums = 1 << 21;
  return std::min((rows + kLeastRowsPerTeam - 1) / kLeastRowsPerTeam, kMostSums / width);
}

// Returns null for an undefined tensor.
inline void* address(const at::Tensor& x) { return x.defined() ? x.data_ptr() : nullptr; }

inline void run_on_device_of(const at::Tensor& x, const RowKernel& kernel) {
  x.is_cpu() ? cpu::run(kernel) : cuda::run(kernel);
}

}  // namespace strain::ops
