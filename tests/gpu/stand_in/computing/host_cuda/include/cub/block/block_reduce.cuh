// Implements, for the host, the part of CUB's interface that strain's kernels use.
#pragma once

#include <array>
#include <limits>
#include <numeric>

namespace cub {

template <class T, int kThreads>
class BlockReduce {
 public:
  using TempStorage = std::array<T, kThreads>;

  explicit BlockReduce(TempStorage& storage) : terms_(storage) {}

  // As in CUB, only the first thread gets the sum.
  T Sum(T term) {
    terms_[threadIdx.x] = term;
    __syncthreads();
    return threadIdx.x == 0 ? std::accumulate(terms_.begin(), terms_.end(), T{})
                            : std::numeric_limits<T>::quiet_NaN();
  }

 private:
  TempStorage& terms_;
};

}  // namespace cub
