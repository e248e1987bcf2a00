// The dry run computes no values. A copy to the host delivers zeros, unless one of the functions below has
// arranged otherwise.
#pragma once

#include <cstddef>

namespace stand_in {

// Marks the result buffer of an all-reduce in fp64. A copy of it to the host delivers the next number of
// DRY_CUDA_SUMS, such as "1 1 inf", in every element but the votes.
void script_sums(const void* start, size_t bytes);

// Makes the next copy to the host deliver NaNs, whatever its source.
void spoil_read_back();

void read_back(void* to, const void* from, size_t bytes);

}  // namespace stand_in
