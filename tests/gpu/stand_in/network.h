// What lies below NCCL's entry points. dry/ contacts no peer. computing/ moves the data between processes.
#pragma once

#include <nccl.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stand_in {

// The arguments of one call of NCCL.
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

  // All that the ranks must agree on, as in "all_gather/2048/bf16". A send and a receive are both "message".
  std::string name() const;
};

// Thrown by whatever fails. The entry point returns the status, and ncclGetLastError gives the cause.
struct NcclFailure {
  ncclResult_t status;
  std::string cause;
};

// The ranks of one communicator, as one of them sees them.
class Network {
 public:
  virtual ~Network() = default;

  // Equal for the ranks of one node.
  virtual int node_of(int rank) const = 0;

  // Issues one collective, or any number of messages that move together.
  virtual void issue(const std::vector<Operation>& operations, cudaStream_t stream) = 0;

  // Why an operation cannot finish. Such an operation holds up its stream until abort().
  virtual std::optional<NcclFailure> failure() = 0;

  // Ends the operations that were issued, whatever their state.
  virtual void abort() = 0;
};

ncclUniqueId new_network_id();

// Returns once all ranks have joined.
std::shared_ptr<Network> join_network(const ncclUniqueId& id, int rank, int ranks);

}  // namespace stand_in
