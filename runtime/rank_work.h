#pragma once

namespace strain {

// What one rank computed in a step, and how long that took without its waits for other ranks. Both are 0 if
// it computed nothing, or if the time is unknown.
struct RankWork {
  double flops = 0;
  double seconds = 0;
};

}  // namespace strain
