#pragma once

#include "tests/gpu/stand_in/computing/links.h"

namespace stand_in {

// Returns whether the ring supports the collective's reduction. It supports sums and means of the
// floating-point types.
bool ring_can_run(const Operation& collective);

// Runs a collective as NCCL's ring does. The ring enters and leaves each node once, and a partial sum is
// rounded to the buffer's type at each rank that it passes.
void run_on_ring(const Links& links, const Operation& collective);

}  // namespace stand_in
