// The streams of the stand-in that computes. Their work runs on a thread of its own, and late: only while a
// thread of the host waits for an event, or has issued nothing for a while. Now and then FAKE_GPU_SEED
// decides afresh between two ways. Either only the work that the event needs runs, or the streams get random
// priorities, and the highest runs as far as events let it. So one stream gets far ahead of another, unless
// something makes it wait.
//
// No stream is ordered with the default one, as if all had been made with cudaStreamNonBlocking.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

namespace stand_in {

using Work = std::function<void()>;

void enqueue(cudaStream_t stream, Work work);

// The same for work that may block, such as a collective. It starts on a thread of its own when the stream
// reaches it, and holds up only that stream.
void enqueue_beside(cudaStream_t stream, Work work);

// The next of the numbers that FAKE_GPU_SEED gives the calling thread, for whatever a real GPU leaves to
// chance.
uint64_t chance();

}  // namespace stand_in
