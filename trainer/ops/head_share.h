#pragma once

#include <cstdint>
#include <numeric>

namespace strain::ops {

// The heads of a layer that one rank computes under sequence parallelism.
struct HeadShare {
  int64_t first, count;
  // This many of them share a head of the keys. If the range cuts through the layer's own groups, these are
  // smaller, and several of them have a copy of the same keys.
  int64_t group;

  int64_t key_heads() const { return count / group; }
};

inline HeadShare head_share(int64_t heads, int64_t group, int rank, int ranks) {
  const int64_t first = heads * rank / ranks, end = heads * (rank + 1) / ranks;
  const bool is_within_group = first / group == (end - 1) / group;
  return {first, end - first, is_within_group ? end - first : std::gcd(group, std::gcd(first, end))};
}

}  // namespace strain::ops
