#include "tests/gpu/stand_in/dry/read_back.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "trainer/zero/votes.h"

namespace stand_in {
namespace {

// Only the thread that issues work sets and reads these.
thread_local struct {
  const void* start;
  size_t bytes;
} scripted;
thread_local bool spoilt = false;

// Returns the next number of DRY_CUDA_SUMS, or 1 once those have run out. With 0, an evaluation's loss
// divided by its count of labels would not be finite.
double next_sum() {
  static char* rest = std::getenv("DRY_CUDA_SUMS");
  return rest == nullptr || *rest == '\0' ? 1 : std::strtod(rest, &rest);
}

// Pages that are given back read as zeros too. The offloaded activations of a very long sequence, which would
// fill a test machine, then take no memory.
void clear(void* start, size_t bytes) {
  constexpr size_t kGibibyte = size_t{1} << 30;
  if (bytes % kGibibyte != 0 || madvise(start, bytes, MADV_DONTNEED) != 0) std::memset(start, 0, bytes);
}

}  // namespace

void script_sums(const void* start, size_t bytes) { scripted = {start, bytes}; }
void spoil_read_back() { spoilt = true; }

void read_back(void* to, const void* from, size_t bytes) {
  clear(to, bytes);
  if (std::exchange(spoilt, false)) std::memset(to, 0xff, bytes);
  if (from != scripted.start || bytes != scripted.bytes) return;
  // The votes stay zero, so that no rank asks to save or to stop. A buffer too small to hold votes is not
  // that of a training step.
  const size_t count = bytes / sizeof(double), votes = std::tuple_size_v<strain::StepVotes>;
  std::fill_n(static_cast<double*>(to), count > votes ? count - votes : count, next_sum());
  scripted = {};
}

}  // namespace stand_in
