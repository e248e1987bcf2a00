// When this library is preloaded before the stand-in, it removes some waits from a correct program, to show
// that the stand-in notices. FORGET_WAITS names who no longer waits, and for what:
//
//     stream:upload       a stream, for an event that follows an upload on another
//     stream:collective   a stream, for an event that follows a collective on another
//     thread:download     a thread other than the main one, for an event that follows a download
//     thread:upload       such a thread, for an event that follows an upload
//
// The default stream's own work is left alone.
#include <dlfcn.h>
#include <nccl.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/regions.h"

#define NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

// Remembers the kind of the latest work on each stream, and of the work that each event follows.
struct History {
  std::mutex mutex;
  std::map<const void*, std::string> latest;

  void set(const void* handle, std::string kind) {
    const std::scoped_lock lock(mutex);
    if (handle != nullptr) latest[handle] = std::move(kind);
  }

  std::string of(const void* handle) {
    const std::scoped_lock lock(mutex);
    return latest[handle];
  }
};

History& history() { return stand_in::the<History>(); }

bool forgets(const std::string& who, cudaEvent_t event) {
  const char* forgotten = std::getenv("FORGET_WAITS");
  return forgotten != nullptr && forgotten == who + ":" + history().of(event);
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  history().set(stream, stand_in::is_pinned(src) ? "upload" : stand_in::is_pinned(dst) ? "download" : "");
  return NEXT(cudaMemcpyAsync)(dst, src, count, kind, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  history().set(stream, "collective");
  return NEXT(ncclAllGather)(sendbuff, recvbuff, sendcount, datatype, comm, stream);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  history().set(event, history().of(stream));
  return NEXT(cudaEventRecord)(event, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return forgets("stream", event) ? cudaSuccess : NEXT(cudaStreamWaitEvent)(stream, event, flags);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return gettid() != getpid() && forgets("thread", event) ? cudaSuccess : NEXT(cudaEventSynchronize)(event);
}

}  // extern "C"
