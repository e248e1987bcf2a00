#include "tests/gpu/stand_in/api/nccl_buffers.h"

#include <algorithm>
#include <bit>
#include <set>

#include "tests/gpu/stand_in/api/memory.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/model.h"
#include "tests/gpu/stand_in/trace.h"

namespace stand_in {
namespace {

constexpr size_t kMiB = 1 << 20;

// On each channel, the receiving end of a connection holds the buffers of all three protocols.
constexpr size_t kSendBytes = 2 * kMiB, kReceiveBytes = 10 * kMiB;
constexpr size_t kConnectionBytes = kSendBytes + kReceiveBytes;

// Messages to all other nodes share one buffer on each channel, and so do messages from them.
constexpr size_t kSharedBytes = 2 * kMiB;

constexpr size_t kSwitchBytes = 256 * kMiB;  // for NVLS, which reduces inside the NVSwitch of an H100 node

constexpr int kChannels = 16;
constexpr int kPeerChannelsOnOneNode = 32, kPeerChannelsOnSeveralNodes = 2;

// A tree has the lower latency, and a ring the higher bandwidth.
constexpr size_t kLargestTreeBytes = 64 << 10;

}  // namespace

NcclBuffers::NcclBuffers(const Network& network, int rank, int ranks, int most_channels)
    : network_(network), rank_(rank), ranks_(ranks), most_channels_(most_channels) {
  std::set<int> nodes;
  for (int each = 0; each < ranks; ++each) nodes.insert(network.node_of(each));
  nodes_ = static_cast<int>(nodes.size());
}

NcclBuffers::~NcclBuffers() {
  for (const auto& [purpose, start] : buffers_) cudaFree(start);
}

void NcclBuffers::connect_for(const Operation& operation) {
  if (ranks_ > 1) operation.is_message() ? connect_peer(operation) : connect_algorithm(operation);
}

void NcclBuffers::connect_peer(const Operation& message) {
  if (message.peer == rank_) return;
  const bool sends = message.kind == Operation::kSend;
  const std::string direction = sends ? "to_" : "from_";
  if (network_.node_of(message.peer) != network_.node_of(rank_))
    return allocate_once(direction + "other_nodes", std::min(kChannels, most_channels_) * kSharedBytes);
  const int channels =
      std::min(nodes_ == 1 ? kPeerChannelsOnOneNode : kPeerChannelsOnSeveralNodes, most_channels_);
  allocate_once(direction + std::to_string(message.peer), channels * (sends ? kSendBytes : kReceiveBytes));
}

void NcclBuffers::connect_algorithm(const Operation& collective) {
  const bool sharded =
      collective.kind == Operation::kAllGather || collective.kind == Operation::kReduceScatter;
  const bool small = collective.bytes() * (sharded ? ranks_ : 1) <= kLargestTreeBytes;
  const size_t neighbour_bytes = std::min(kChannels, most_channels_) * kConnectionBytes;
  if (small && collective.kind == Operation::kAllReduce) {
    allocate_once("tree", 2 * neighbour_bytes);
  } else if (small && sharded && nodes_ == ranks_ && ranks_ > 2) {
    // With one rank on each node, a rank has a peer at each distance that is a power of two.
    allocate_once("pat", 2 * kConnectionBytes * std::bit_width(static_cast<unsigned>(ranks_ - 1)));
  } else if (!small && nodes_ == 1 && ranks_ > 2 && model().capability >= 90) {
    allocate_once("nvls", kSwitchBytes);
  } else {
    allocate_once("ring", neighbour_bytes);
  }
}

void NcclBuffers::allocate_once(const std::string& purpose, size_t bytes) {
  if (buffers_.contains(purpose)) return;
  void* start = nullptr;
  if (allocate_untouched(&start, bytes) != cudaSuccess) {
    throw NcclFailure{ncclUnhandledCudaError, "The GPU is out of memory for " + std::to_string(bytes / kMiB) +
                                                  " MiB of buffers (" + purpose + ")."};
  }
  buffers_[purpose] = start;
  count("nccl_buffer_bytes", bytes);
  trace(nullptr, "connect", purpose);
}

}  // namespace stand_in
