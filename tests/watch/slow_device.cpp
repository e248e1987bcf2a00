// Stands in for CUDA's runtime, which keeps a core busy while it waits for the GPU.
#include <chrono>

// NOLINTNEXTLINE(readability-identifier-naming): the name is CUDA's
extern "C" int cudaStreamSynchronize(int milliseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  while (std::chrono::steady_clock::now() < end) {
    // It seldom reads the clock, since py-spy cannot unwind a stack from there.
    for (volatile int spins = 0; spins < 100'000;) spins = spins + 1;
  }
  return 0;
}
