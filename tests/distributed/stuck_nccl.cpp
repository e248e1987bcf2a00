// Preloaded ahead of tests/gpu/dry_cuda, it makes that NCCL and GPU go wrong as STUCK_NCCL says:
//   start   connecting never returns
//   issue   the second all-reduce never returns
//   run     it returns, and never ends on the GPU
//   error   likewise, and NCCL reports that a peer has gone
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nccl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

namespace {

std::atomic<int> all_reduces = 0;

bool stuck_in(std::string_view mode) {
  const char* chosen = std::getenv("STUCK_NCCL");
  return chosen != nullptr && mode == chosen && (mode == "start" || all_reduces >= 2);
}

std::mutex mutex;
std::set<cudaEvent_t> stuck_events;

bool is_stuck(cudaEvent_t event) {
  const std::scoped_lock lock(mutex);
  return stuck_events.contains(event);
}

void hang_if(bool stuck) {
  while (stuck) pause();  // NOLINT(bugprone-infinite-loop)
}

template <class Function>
Function* next(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  hang_if(stuck_in("start"));
  return next(ncclCommInitRank, __func__)(comm, nranks, commId, rank);
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  ++all_reduces;
  hang_if(stuck_in("issue"));
  return next(ncclAllReduce, __func__)(sendbuff, recvbuff, count, datatype, op, comm, stream);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* asyncError) {
  *asyncError = stuck_in("error") ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::scoped_lock lock(mutex);
  if (stuck_in("run") || stuck_in("error")) stuck_events.insert(event);
  return next(cudaEventRecord, __func__)(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return is_stuck(event) ? cudaErrorNotReady : next(cudaEventQuery, __func__)(event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  hang_if(is_stuck(event));
  return next(cudaEventSynchronize, __func__)(event);
}

}  // extern "C"
