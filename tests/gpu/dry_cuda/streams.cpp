// Everything has finished as soon as it is issued.
#include "tests/gpu/dry_cuda/dry_cuda.h"

SUCCEEDS(cudaEventDestroy);
SUCCEEDS(cudaEventQuery);
SUCCEEDS(cudaEventRecord);
SUCCEEDS(cudaEventRecordWithFlags);
SUCCEEDS(cudaStreamDestroy);
SUCCEEDS(cudaStreamQuery);
SUCCEEDS(cudaThreadExchangeStreamCaptureMode);
COUNTS(cudaStreamWaitEvent, "stream_waits");
COUNTS(cudaEventSynchronize, "event_synchronisations");
COUNTS(cudaStreamSynchronize, "stream_synchronisations");
COUNTS(cudaDeviceSynchronize, "stream_synchronisations");

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned, int) {
  *pStream = dry::new_handle<cudaStream_t>();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* pCaptureStatus) {
  *pCaptureStatus = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  dry::count("events_made");
  *event = dry::new_handle<cudaEvent_t>();
  return cudaSuccess;
}

}  // extern "C"
