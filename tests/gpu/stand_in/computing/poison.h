#pragma once

#include <cstring>

namespace stand_in {

// Makes every floating-point element a NaN, whatever its width, and every integer -1.
inline void poison(void* start, size_t bytes) { std::memset(start, 0xff, bytes); }

}  // namespace stand_in
