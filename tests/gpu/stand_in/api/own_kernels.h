#pragma once

#include <string_view>

#include "tests/gpu/stand_in/trace.h"

namespace stand_in {

// Returns the memory that a launch of one of strain's kernels reads and writes. `name` is its mangled name.
Uses own_uses(std::string_view name, void** arguments);

}  // namespace stand_in
