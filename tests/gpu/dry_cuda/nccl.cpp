// No peer is contacted. With DRY_CUDA_NCCL_ERROR set, the communicator reports a lost peer when asked for its
// state.
#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "tests/gpu/dry_cuda/dry_cuda.h"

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
  dry::count("collectives");
  dry::count(total, whole_bytes);
  if (shard_bytes == 0) return ncclSuccess;
  const auto first = reinterpret_cast<uintptr_t>(whole);
  const auto part = reinterpret_cast<uintptr_t>(shard);
  const bool apart = part + shard_bytes <= first || part >= first + whole_bytes;
  const bool valid = dry::on_device(whole, whole_bytes) && dry::on_device(shard, shard_bytes) &&
                     (apart || part == first + ranks.rank * shard_bytes);
  return valid ? ncclSuccess : ncclInvalidArgument;
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  *uniqueId = the_id();
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  if (rank < 0 || rank >= nranks || !std::ranges::equal(commId.internal, the_id().internal))
    return ncclInvalidArgument;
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
                           ncclRedOp_t, ncclComm_t, cudaStream_t) {
  return collective("all_reduce_bytes", sendbuff, recvbuff, count * element_bytes(datatype), {1, 0});
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t) {
  return collective("all_gather_bytes", recvbuff, sendbuff, sendcount * element_bytes(datatype), *comm);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t, ncclComm_t comm, cudaStream_t) {
  return collective("reduce_scatter_bytes", sendbuff, recvbuff, recvcount * element_bytes(datatype), *comm);
}

}  // extern "C"
