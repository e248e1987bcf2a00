// Runs the streams of the stand-in that computes real values. Their work runs on a separate thread, and as
// late as possible: only while a host thread waits for an event, or after the host has issued nothing for a
// while. From time to time the scheduler picks one of two policies at random, seeded by FAKE_GPU_SEED. Under
// one, only the work that the event needs runs. Under the other, the streams get random priorities, and the
// highest runs as far as events let it. So one stream gets far ahead of another, unless something makes it
// wait.
//
// No stream is ordered with the default one, as if all had been made with cudaStreamNonBlocking.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

namespace stand_in {

using Work = std::function<void()>;

void enqueue(cudaStream_t stream, Work work);

// Works like enqueue(), for work that may block, such as a collective. The work starts on a thread of its own
// when the stream reaches it, and blocks only that stream.
void enqueue_beside(cudaStream_t stream, Work work);

// Returns the calling thread's next random number, seeded by FAKE_GPU_SEED. It decides whatever a real GPU
// leaves to chance.
uint64_t chance();

}  // namespace stand_in
