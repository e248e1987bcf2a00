// The GPU is as slow as it may be: an event has not passed until some thread has blocked since it was
// recorded. A thread that keeps asking after an event, with nothing else to do, has blocked on it.
#include <map>
#include <mutex>
#include <set>

#include "tests/gpu/dry_cuda/dry_cuda.h"
#include "tests/gpu/dry_cuda/trace.h"

namespace {

constexpr int kQueriesThatBlock = 4;

struct Queries {
  size_t issued = 0;  // by the thread that last asked
  int in_a_row = 0;
};

struct State {
  std::mutex mutex;
  std::set<cudaStream_t> streams{nullptr};
  std::map<const void*, Queries> pending_events;
};

// Never destroyed: other libraries call in from their own static destructors.
State& state() {
  static auto* one = new State;
  return *one;
}

cudaError_t block_on(const void* event) {
  dry::trace(nullptr, "block", dry::number(event));
  const std::scoped_lock lock(state().mutex);
  state().pending_events.clear();
  return cudaSuccess;
}

// The stream's own handle serves as an event.
cudaError_t block_on_stream(cudaStream_t stream) {
  dry::count("stream_synchronisations");
  dry::trace(stream, "record", dry::number(stream));
  return block_on(stream);
}

cudaError_t block_on_event(cudaEvent_t event) {
  dry::count("event_synchronisations");
  return block_on(event);
}

// A thread that launches no kernels, such as an optimizer's on the CPU, can wait without starving the GPU.
void count_waiting_call() {
  dry::count(dry::has_launched_kernels() ? "waits_of_launching_threads" : "waits_of_other_threads");
}

}  // namespace

SUCCEEDS(cudaEventDestroy);
SUCCEEDS(cudaEventElapsedTime);
SUCCEEDS(cudaStreamDestroy);
SUCCEEDS(cudaThreadExchangeStreamCaptureMode);

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned, int) {
  *pStream = dry::new_handle<cudaStream_t>();
  const std::scoped_lock lock(state().mutex);
  state().streams.insert(*pStream);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* pCaptureStatus) {
  *pCaptureStatus = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  dry::count("stream_waits");
  dry::trace(stream, "wait", dry::number(event));
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  count_waiting_call();
  return block_on_stream(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return block_on_stream(stream); }

cudaError_t cudaDeviceSynchronize() {
  count_waiting_call();
  std::unique_lock lock(state().mutex);
  const std::set<cudaStream_t> streams = state().streams;
  lock.unlock();
  for (cudaStream_t stream : streams) block_on_stream(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  dry::count("events_made");
  *event = dry::new_handle<cudaEvent_t>();
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  dry::trace(stream, "record", dry::number(event));
  const std::scoped_lock lock(state().mutex);
  state().pending_events[event] = {};
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  count_waiting_call();
  return block_on_event(event);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  std::unique_lock lock(state().mutex);
  const auto pending = state().pending_events.find(event);
  if (pending == state().pending_events.end()) return cudaSuccess;
  Queries& queries = pending->second;
  queries = {dry::issued(), queries.issued == dry::issued() ? queries.in_a_row + 1 : 1};
  if (queries.in_a_row < kQueriesThatBlock) return dry::fail(cudaErrorNotReady);
  lock.unlock();
  return block_on_event(event);
}

}  // extern "C"
