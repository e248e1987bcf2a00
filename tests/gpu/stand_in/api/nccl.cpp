// No peer is contacted. With DRY_CUDA_NCCL_ERROR set, the communicator reports a lost peer when asked for its
// state. DRY_CUDA_SUMS, such as "1 1 inf", gives what is read back from the first fp64 all-reduces.
#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <string>

#include "tests/gpu/stand_in/dry/read_back.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/gpu/stand_in/trace.h"

struct ncclComm {
  int ranks;
  int rank;
};

namespace {

// Every byte differs, and one is zero, so an id that was cut or padded on its way is refused.
ncclUniqueId the_id() {
  ncclUniqueId id;
  std::iota(std::begin(id.internal), std::end(id.internal), -5);
  return id;
}

size_t element_bytes(ncclDataType_t type) {
  switch (type) {
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    default:
      return 1;
  }
}

// Counts the whole buffer. Both must be the device's, and where they overlap the shard must be this rank's
// part.
ncclResult_t collective(const char* total, const void* whole, const void* shard, size_t shard_bytes,
                        ncclComm ranks) {
  const size_t whole_bytes = shard_bytes * ranks.ranks;
  stand_in::count("collectives");
  stand_in::count(total, whole_bytes);
  if (shard_bytes == 0) return ncclSuccess;
  const auto first = reinterpret_cast<uintptr_t>(whole);
  const auto part = reinterpret_cast<uintptr_t>(shard);
  const bool apart = part + shard_bytes <= first || part >= first + whole_bytes;
  const bool valid = stand_in::on_device(whole, whole_bytes) && stand_in::on_device(shard, shard_bytes) &&
                     (apart || part == first + ranks.rank * shard_bytes);
  return valid ? ncclSuccess : ncclInvalidArgument;
}

// The name holds all that ranks must agree on, as in "all_gather/2048/type9".
void trace(const char* operation, size_t count, ncclDataType_t type, stand_in::Use sent,
           stand_in::Use received, cudaStream_t stream) {
  received.writes = true;
  stand_in::trace(stream, "collective",
                  operation + ("/" + std::to_string(count)) + "/type" + std::to_string(type),
                  {sent, received});
}

// One once the script has run out. With zero, an evaluation's loss over its count of labels would not be
// finite.
double next_sum() {
  static char* rest = std::getenv("DRY_CUDA_SUMS");
  return rest == nullptr || *rest == '\0' ? 1 : std::strtod(rest, &rest);
}

}  // namespace

SUCCEEDS(ncclCommFinalize);
SUCCEEDS(ncclGroupEnd);
SUCCEEDS(ncclGroupStart);

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  *uniqueId = the_id();
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  // Under the stand-in for PMIx, no rank 0 is there to send an id.
  const bool has_id =
      std::getenv("DRY_PMIX_SIZE") != nullptr || std::ranges::equal(commId.internal, the_id().internal);
  if (rank < 0 || rank >= nranks || !has_id) return ncclInvalidArgument;
  *comm = new ncclComm{nranks, rank};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* asyncError) {
  *asyncError = std::getenv("DRY_CUDA_NCCL_ERROR") != nullptr ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t, ncclComm_t, cudaStream_t stream) {
  const size_t bytes = count * element_bytes(datatype);
  trace("all_reduce", count, datatype, {sendbuff, bytes}, {recvbuff, bytes}, stream);
  if (datatype == ncclFloat64) stand_in::script_read_back(recvbuff, next_sum());
  return collective("all_reduce_bytes", sendbuff, recvbuff, bytes, {1, 0});
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  const size_t bytes = sendcount * element_bytes(datatype);
  trace("all_gather", sendcount, datatype, {sendbuff, bytes}, {recvbuff, bytes * comm->ranks}, stream);
  return collective("all_gather_bytes", recvbuff, sendbuff, bytes, *comm);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t, ncclComm_t comm, cudaStream_t stream) {
  const size_t bytes = recvcount * element_bytes(datatype);
  trace("reduce_scatter", recvcount, datatype, {sendbuff, bytes * comm->ranks}, {recvbuff, bytes}, stream);
  return collective("reduce_scatter_bytes", sendbuff, recvbuff, bytes, *comm);
}

// The rest is for torch.distributed.

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t*) {
  return ncclCommInitRank(comm, nranks, commId, rank);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int, ncclComm_t,
                       cudaStream_t stream) {
  const size_t bytes = count * element_bytes(datatype);
  trace("broadcast", count, datatype, {buff, bytes}, {buff, bytes}, stream);
  return collective("broadcast_bytes", buff, buff, bytes, {1, 0});
}

}  // extern "C"
