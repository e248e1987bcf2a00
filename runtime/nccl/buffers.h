// The GPU memory that NCCL takes for itself, outside ATen's allocator.
#pragma once

#include <algorithm>
#include <cstdint>

namespace strain {

// For messages inside a node. Each channel has buffers for each peer, and NCCL would otherwise use 32.
inline constexpr int kChannelsInsideNode = 8;

// An estimate, for nodes of up to eight GPUs with NVLink. A run measures instead.
constexpr int64_t nccl_buffer_bytes(int ranks) {
  // Both ends of a connection on one channel, and the channels that NCCL gives a collective.
  constexpr int64_t kConnectionBytes = 12 << 20, kChannels = 16;
  constexpr int64_t kRingAndTreeBytes = 3 * kChannels * kConnectionBytes;
  // What NVLS takes on an H100. Among several nodes, the buffers for the network take its place.
  constexpr int64_t kSwitchBytes = 256 << 20;
  if (ranks <= 2) return ranks == 1 ? 0 : kRingAndTreeBytes;
  return kRingAndTreeBytes + kSwitchBytes + (std::min(ranks, 8) - 1) * kConnectionBytes * kChannelsInsideNode;
}

}  // namespace strain
