// Replaces NCCL's functions. They check, count and trace each operation, and hand it to the network.
#include <nccl.h>

#include <algorithm>
#include <array>
#include <climits>
#include <string>
#include <utility>

#include "tests/gpu/stand_in/api/nccl_buffers.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/gpu/stand_in/trace.h"

using stand_in::NcclFailure;
using stand_in::Operation;

struct ncclComm {
  int rank;
  int ranks;
  int most_channels;
  std::shared_ptr<stand_in::Network> network;
  stand_in::NcclBuffers buffers{*network, rank, ranks, most_channels};
};

namespace {

// Holds the operations that NCCL would run as one kernel: a collective, or all of a group's messages on one
// communicator.
struct Launch {
  ncclComm_t comm;
  cudaStream_t stream;
  std::vector<Operation> operations;
};

// Collects the calls between ncclGroupStart and ncclGroupEnd. Any other call is a group by itself. A static
// destructor may destroy a communicator, so the group is never destroyed.
struct Group {
  int depth = 0;
  std::vector<Launch> launches;
  std::vector<ncclComm_t> ended;
  std::string last_error;
};

Group& group() {
  thread_local Group* const one = new Group;
  return *one;
}

ncclResult_t report(const NcclFailure& failure) {
  group().last_error = failure.cause;
  return failure.status;
}

template <class Work>
ncclResult_t status_of(const Work& work) try {
  work();
  return ncclSuccess;
} catch (const NcclFailure& failure) {
  return report(failure);
}

// Returns the memory that the operation reads, and the memory that it writes.
std::pair<stand_in::Use, stand_in::Use> uses_of(const Operation& operation, const ncclComm& comm) {
  const size_t bytes = operation.bytes();
  const bool reads = operation.kind == Operation::kBroadcast ? operation.peer == comm.rank
                                                             : operation.kind != Operation::kReceive;
  const size_t read = operation.kind == Operation::kReduceScatter ? bytes * comm.ranks : reads ? bytes : 0;
  const size_t written = operation.kind == Operation::kAllGather ? bytes * comm.ranks
                         : operation.kind == Operation::kSend    ? 0
                                                                 : bytes;
  return {{operation.from, read}, {operation.to, written, true}};
}

void require(bool holds, const Operation& operation, const char* fault) {
  if (!holds) throw NcclFailure{ncclInvalidArgument, operation.name() + ": " + fault};
}

uintptr_t address(const stand_in::Use& use) { return reinterpret_cast<uintptr_t>(use.start); }

bool overlap(const stand_in::Use& a, const stand_in::Use& b) {
  return std::max(address(a), address(b)) < std::min(address(a) + a.bytes, address(b) + b.bytes);
}

void check(const Operation& operation, const ncclComm& comm) {
  require(operation.peer >= 0 && operation.peer < comm.ranks, operation, "the peer is not one of the ranks.");
  const auto [read, written] = uses_of(operation, comm);
  for (const stand_in::Use& use : {read, written}) {
    require(use.bytes == 0 || stand_in::on_device(use.start, use.bytes), operation,
            "a buffer does not lie in one allocation of the device.");
  }
  const auto [shard, whole] =
      read.bytes < written.bytes ? std::pair(read, written) : std::pair(written, read);
  const size_t own_offset = shard.bytes < whole.bytes ? comm.rank * shard.bytes : 0;
  require(!overlap(shard, whole) || address(shard) == address(whole) + own_offset, operation,
          "the buffers overlap, but the operation is not in place.");
}

// The messages of a group run in no fixed order, so none may write memory that another uses.
void check_apart(const Operation& message, const Operation& other, const ncclComm& comm) {
  const auto [read, written] = uses_of(message, comm);
  const auto [other_read, other_written] = uses_of(other, comm);
  require(!overlap(written, other_written) && !overlap(written, other_read) && !overlap(read, other_written),
          message, "its buffer overlaps that of another message of the group.");
}

// The totals count a collective's whole buffer. The trace calls a group of messages "exchange".
void start(const Launch& launch) {
  constexpr std::array kTotals{"all_reduce_bytes", "all_gather_bytes", "reduce_scatter_bytes",
                               "broadcast_bytes",  "sent_bytes",       "received_bytes"};
  stand_in::Uses uses;
  for (const Operation& operation : launch.operations) {
    launch.comm->buffers.connect_for(operation);
    const auto [read, written] = uses_of(operation, *launch.comm);
    stand_in::count(kTotals.at(operation.kind), std::max(read.bytes, written.bytes));
    uses.insert(uses.end(), {read, written});
  }
  const Operation& first = launch.operations.front();
  stand_in::count("collectives");
  stand_in::trace(launch.stream, "collective", first.is_message() ? "exchange" : first.name(), uses);
  launch.comm->network->issue(launch.operations, launch.stream);
}

void end_group() {
  if (group().depth > 0) return;
  for (const Launch& launch : std::exchange(group().launches, {})) start(launch);
  for (ncclComm_t comm : std::exchange(group().ended, {})) delete comm;
}

ncclResult_t add(const Operation& operation, ncclComm_t comm, cudaStream_t stream) {
  return status_of([&] {
    check(operation, *comm);
    std::vector<Launch>& launches = group().launches;
    const auto messages = std::ranges::find_if(launches, [&](const Launch& launch) {
      return launch.comm == comm && launch.operations.front().is_message();
    });
    if (operation.is_message() && messages != launches.end()) {
      require(messages->stream == stream, operation, "the stand-in takes one stream for a group's messages.");
      for (const Operation& other : messages->operations) check_apart(operation, other, *comm);
      messages->operations.push_back(operation);
    } else {
      launches.push_back({comm, stream, {operation}});
    }
    end_group();
  });
}

}  // namespace

SUCCEEDS(ncclCommFinalize);

extern "C" {

const char* ncclGetLastError(ncclComm_t) { return group().last_error.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return status_of([&] { *uniqueId = stand_in::new_network_id(); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  if (rank < 0 || rank >= nranks) return report({ncclInvalidArgument, "The rank is not one of the ranks."});
  const int most_channels = config != nullptr && config->maxCTAs > 0 ? config->maxCTAs : INT_MAX;
  return status_of([&] {
    *comm = new ncclComm{rank, nranks, most_channels, stand_in::join_network(commId, rank, nranks)};
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return ncclCommInitRankConfig(comm, nranks, commId, rank, nullptr);
}

// Freeing the buffers waits for the device, and so for any other communicator that is stuck.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  group().ended.push_back(comm);
  return status_of(end_group);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->network->abort();
  return ncclCommDestroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const std::optional<NcclFailure> failure = comm->network->failure();
  *asyncError = failure ? report(*failure) : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group().depth == 0) return report({ncclInvalidUsage, "No group was started."});
  --group().depth;
  return status_of(end_group);
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add({Operation::kAllReduce, sendbuff, recvbuff, count, datatype, op}, comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({Operation::kAllGather, sendbuff, recvbuff, sendcount, datatype}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return add({Operation::kReduceScatter, sendbuff, recvbuff, recvcount, datatype, op}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return add({Operation::kBroadcast, sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return ncclBroadcast(buff, buff, count, datatype, root, comm, stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({Operation::kSend, sendbuff, nullptr, count, datatype, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({Operation::kReceive, nullptr, recvbuff, count, datatype, ncclSum, peer}, comm, stream);
}

}  // extern "C"
