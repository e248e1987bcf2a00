// Preloaded ahead of the dry stand-in (dry_cuda.so), it makes that NCCL and GPU go wrong as STUCK_NCCL says:
//   start   connecting never returns
//   issue   the second all-reduce never returns
//   run     it returns, and never ends on the GPU
//   error   likewise, and NCCL reports that a peer has gone
//   query   likewise, and the monitor's cudaEventQuery never returns
//   select  likewise, and no cudaSetDevice returns from then on
//   state   likewise, and ncclCommGetAsyncError never returns
//   compute after the second all-reduce, no event on the default stream passes
//   driver  after it, recording such an event never returns
//   drain   the cudaStreamSynchronize before NCCL's end never returns
//   abort   ncclCommAbort never returns
//   unpin   cudaHostUnregister never returns
//   exit    an exit handler never returns
//   destroy cudaStreamDestroy never returns
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

namespace {

std::atomic<int> all_reduces = 0;

bool chosen(std::string_view mode) {
  const char* setting = std::getenv("STUCK_NCCL");
  return setting != nullptr && mode == setting;
}

bool stuck_in(std::string_view mode) { return chosen(mode) && all_reduces >= 2; }

std::mutex mutex;
std::set<cudaEvent_t> stuck_events;

bool is_stuck(cudaEvent_t event) {
  const std::scoped_lock lock(mutex);
  return stuck_events.contains(event);
}

void hang_if(bool stuck) {
  while (stuck) pause();  // NOLINT(bugprone-infinite-loop)
}

[[gnu::destructor]] void exit_handler() { hang_if(chosen("exit")); }

template <class Function>
Function* next(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  hang_if(chosen("start"));
  return next(ncclCommInitRankConfig, __func__)(comm, nranks, commId, rank, config);
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  ++all_reduces;
  hang_if(stuck_in("issue"));
  return next(ncclAllReduce, __func__)(sendbuff, recvbuff, count, datatype, op, comm, stream);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* asyncError) {
  hang_if(stuck_in("state"));
  *asyncError = stuck_in("error") ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  hang_if(stream == nullptr && stuck_in("driver"));
  const std::scoped_lock lock(mutex);
  if (stream == nullptr && stuck_in("compute")) stuck_events.insert(event);
  if (std::ranges::any_of(std::array{"run", "error", "query", "select", "state"}, stuck_in))
    stuck_events.insert(event);
  return next(cudaEventRecord, __func__)(event, stream);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  hang_if(chosen("abort"));
  return next(ncclCommAbort, __func__)(comm);
}

cudaError_t cudaSetDevice(int device) {
  hang_if(stuck_in("select"));
  return next(cudaSetDevice, __func__)(device);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  hang_if(stuck_in("drain"));
  return next(cudaStreamSynchronize, __func__)(stream);
}

cudaError_t cudaHostUnregister(void* ptr) {
  hang_if(stuck_in("unpin"));
  return next(cudaHostUnregister, __func__)(ptr);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  hang_if(stuck_in("destroy"));
  return next(cudaStreamDestroy, __func__)(stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  hang_if(stuck_in("query"));
  return is_stuck(event) ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  hang_if(is_stuck(event));
  return next(cudaEventSynchronize, __func__)(event);
}

}  // extern "C"
