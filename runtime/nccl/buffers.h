// Estimates the GPU memory that NCCL takes for itself, outside ATen's allocator.
#pragma once

#include <algorithm>
#include <cstdint>

namespace strain {

// This limits the channels for messages inside a node. Each channel has buffers for each peer, and NCCL would
// otherwise use 32 channels.
inline constexpr int kChannelsInsideNode = 8;

// The estimate is for nodes of up to eight GPUs with NVLink. A real run measures the figure instead.
// With `has_groups`, the ranks also form groups that share shards and groups of replicas.
constexpr int64_t nccl_buffer_bytes(int ranks, bool has_groups = false) {
  // These are the buffers at both ends of a connection on one channel, and the number of channels that NCCL
  // gives a collective.
  constexpr int64_t kConnectionBytes = 12 << 20, kChannels = 16;
  constexpr int64_t kRingAndTreeBytes = 3 * kChannels * kConnectionBytes;
  // NVLS takes this much on an H100. Across several nodes, the network's buffers take its place.
  constexpr int64_t kSwitchBytes = 256 << 20;
  const int64_t communicators = has_groups ? 3 : 1;
  if (ranks <= 2) return ranks == 1 ? 0 : communicators * kRingAndTreeBytes;
  return communicators * kRingAndTreeBytes + (has_groups ? 2 : 1) * kSwitchBytes +
         (std::min(ranks, 8) - 1) * kConnectionBytes * kChannelsInsideNode;
}

}  // namespace strain
