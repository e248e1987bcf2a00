// Replaces CUDA's functions for streams and events.
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/trace.h"

namespace {

struct Streams {
  std::mutex mutex;
  std::set<cudaStream_t> all{nullptr};
};

Streams& streams() { return stand_in::the<Streams>(); }

// Holds the time in seconds at which each event was last reached, unless it was made without timing.
struct EventTimes {
  std::mutex mutex;
  std::map<const void*, std::atomic<double>> seconds;
};

std::atomic<double>* time_of(const void* event) {
  EventTimes& times = stand_in::the<EventTimes>();
  const std::scoped_lock lock(times.mutex);
  const auto found = times.seconds.find(event);
  return found == times.seconds.end() ? nullptr : &found->second;
}

void record(const void* event, cudaStream_t stream) {
  if (std::atomic<double>* seconds = time_of(event)) stand_in::device::read_clock(*seconds, stream);
  stand_in::trace(stream, "record", stand_in::number(event));
  stand_in::device::record(event, stream);
}

cudaError_t block_on(const void* event) {
  stand_in::trace(nullptr, "block", stand_in::number(event));
  stand_in::device::synchronize(event);
  return cudaSuccess;
}

// The stream's own handle serves as an event.
cudaError_t block_on_stream(cudaStream_t stream) {
  stand_in::count("stream_synchronisations");
  record(stream, stream);
  return block_on(stream);
}

// Waits are counted in two totals, because a thread that launches no kernels, such as that of a CPU
// optimizer, can wait without leaving the GPU idle.
void count_waiting_call() {
  stand_in::count(stand_in::has_launched_kernels() ? "waits_of_launching_threads" : "waits_of_other_threads");
}

}  // namespace

SUCCEEDS(cudaEventDestroy);
SUCCEEDS(cudaStreamDestroy);
SUCCEEDS(cudaThreadExchangeStreamCaptureMode);

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned, int) {
  *pStream = stand_in::new_handle<cudaStream_t>();
  const std::scoped_lock lock(streams().mutex);
  streams().all.insert(*pStream);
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
  stand_in::count("stream_waits");
  stand_in::trace(stream, "wait", stand_in::number(event));
  stand_in::device::wait(stream, event);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  count_waiting_call();
  return block_on_stream(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return block_on_stream(stream); }

cudaError_t cudaDeviceSynchronize() {
  count_waiting_call();
  std::unique_lock lock(streams().mutex);
  const std::set<cudaStream_t> all = streams().all;
  lock.unlock();
  for (cudaStream_t stream : all) block_on_stream(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  stand_in::count("events_made");
  *event = stand_in::new_handle<cudaEvent_t>();
  if ((flags & cudaEventDisableTiming) != 0) return cudaSuccess;
  EventTimes& times = stand_in::the<EventTimes>();
  const std::scoped_lock lock(times.mutex);
  times.seconds[*event] = 0;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  record(event, stream);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  count_waiting_call();
  stand_in::count("event_synchronisations");
  return block_on(event);
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const std::atomic<double>*from = time_of(start), *to = time_of(end);
  if (from == nullptr || to == nullptr) return stand_in::fail(cudaErrorInvalidResourceHandle);
  if (!stand_in::device::has_passed(start) || !stand_in::device::has_passed(end))
    return stand_in::fail(cudaErrorNotReady);
  *ms = static_cast<float>(1e3 * (*to - *from));
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return stand_in::device::has_passed(event) ? cudaSuccess : stand_in::fail(cudaErrorNotReady);
}

}  // extern "C"
