// The dry run has no values. What a copy brings to the host is zero, unless it was scripted.
#pragma once

#include <cstddef>

namespace stand_in {

// The result of an all-reduce in fp64. If it is copied to the host, the copy finds the next number of
// DRY_CUDA_SUMS, such as "1 1 inf", in every element.
void script_sums(const void* start, size_t bytes);

// The next copy to the host, from anywhere, finds NaNs.
void spoil_read_back();

void read_back(void* to, const void* from, size_t bytes);

}  // namespace stand_in
