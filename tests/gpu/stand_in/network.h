// The transport under the stand-in's NCCL functions. The one in dry/ contacts no peer, and the one in
// computing/ moves the data between processes.
#pragma once

#include <nccl.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stand_in {

// Holds the arguments of one NCCL call.
struct Operation {
  enum Kind { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kSend, kReceive };

  Kind kind;
  const void* from;
  void* to;
  size_t count;  // in an all-gather or a reduce-scatter, the elements of one rank's shard
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;  // the other end of a message, or the root of a broadcast

  bool is_message() const { return kind == kSend || kind == kReceive; }
  size_t bytes() const;

  // Returns everything that the ranks must agree on, such as "all_gather/2048/bf16". A send and a receive are
  // both named "message".
  std::string name() const;
};

// Any failure throws this. The NCCL function then returns the status, and ncclGetLastError gives the cause.
struct NcclFailure {
  ncclResult_t status;
  std::string cause;
};

// Connects one rank to the others of its communicator.
class Network {
 public:
  virtual ~Network() = default;

  // Returns a number that is the same for all ranks of one node.
  virtual int node_of(int rank) const = 0;

  // Issues one collective, or any number of messages that move together.
  virtual void issue(const std::vector<Operation>& operations, cudaStream_t stream) = 0;

  // Returns why an operation cannot finish, if one cannot. Such an operation blocks its stream until abort().
  virtual std::optional<NcclFailure> failure() = 0;

  // Ends the operations that were issued, whatever their state.
  virtual void abort() = 0;
};

ncclUniqueId new_network_id();

// Returns once all ranks have joined.
std::shared_ptr<Network> join_network(const ncclUniqueId& id, int rank, int ranks);

}  // namespace stand_in
