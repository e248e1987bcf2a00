#include "tests/gpu/stand_in/dry/read_back.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "trainer/zero/votes.h"

namespace stand_in {
namespace {

// Only the thread that issues work sets and reads these.
thread_local struct {
  const void* start;
  double value;
} scripted;
thread_local bool spoilt = false;

}  // namespace

void script_read_back(const void* start, double value) { scripted = {start, value}; }
void spoil_read_back() { spoilt = true; }

void read_back(void* to, const void* from, size_t bytes) {
  std::memset(to, std::exchange(spoilt, false) ? 0xff : 0, bytes);
  if (from != scripted.start) return;
  // No rank votes to save or to stop. Sums with no room for votes are not a step's.
  const size_t count = bytes / sizeof(double), votes = std::tuple_size_v<strain::Votes>;
  std::fill_n(static_cast<double*>(to), count > votes ? count - votes : count, scripted.value);
  scripted = {};
}

}  // namespace stand_in
