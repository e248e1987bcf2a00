// The dry run has no values. What a copy brings to the host is zero, unless it was scripted.
#pragma once

#include <cstddef>

namespace stand_in {

// The next copy to the host from `start` finds this value in every fp64 element.
void script_read_back(const void* start, double value);

// The next copy to the host, from anywhere, finds NaNs.
void spoil_read_back();

void read_back(void* to, const void* from, size_t bytes);

}  // namespace stand_in
