// Implements the dry run, in which no kernel runs. Device memory stays unreadable, so host code that touches
// it crashes, as it would on a GPU. The GPU is as slow as CUDA allows: an event has not passed until some
// thread has blocked since it was recorded.
#include "tests/gpu/stand_in/device.h"

#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "tests/gpu/stand_in/dry/read_back.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/ledger.h"
#include "tests/gpu/stand_in/regions.h"
#include "tests/gpu/stand_in/trace.h"

namespace stand_in::device {
namespace {

// A thread that queries an event this many times in a row, and issues no work in between, counts as blocked
// on it.
constexpr int kQueriesThatBlock = 4;

struct Queries {
  size_t issued = 0;  // the work that the querying thread had issued at its last query
  int in_a_row = 0;
};

struct PendingEvents {
  std::mutex mutex;
  std::map<const void*, Queries> queries;
};

PendingEvents& pending() { return the<PendingEvents>(); }

}  // namespace

void prepare_for_aten() {}
void prepare_memory(void*, size_t) {}

void copy(void* to, const void* from, size_t bytes, cudaStream_t) {
  if (on_device(to)) return;
  if (on_device(from)) return read_back(to, from, bytes);
  std::memmove(to, from, bytes);
}

void fill(void*, int, size_t, cudaStream_t) {}

void launch_own_kernel(const char* name, dim3, dim3, void**, cudaStream_t) {
  static const char* const faulty = std::getenv("DRY_CUDA_FAULTY");
  if (faulty != nullptr && std::string_view(name).find(faulty) != std::string_view::npos) spoil_read_back();
}

void launch_library_kernel(const char*, cudaStream_t) {}

void record(const void* event, cudaStream_t) {
  const std::scoped_lock lock(pending().mutex);
  pending().queries[event] = {};
}

void wait(cudaStream_t, const void*) {}
void read_clock(std::atomic<double>&, cudaStream_t) {}

void synchronize(const void*) {
  const std::scoped_lock lock(pending().mutex);
  pending().queries.clear();
}

bool has_passed(const void* event) {
  const std::scoped_lock lock(pending().mutex);
  const auto found = pending().queries.find(event);
  if (found == pending().queries.end()) return true;
  Queries& queries = found->second;
  queries = {issued(), queries.issued == issued() ? queries.in_a_row + 1 : 1};
  if (queries.in_a_row < kQueriesThatBlock) return false;
  count("event_synchronisations");
  trace(nullptr, "poll", number(event));
  trace(nullptr, "block", number(event));
  pending().queries.clear();
  return true;
}

}  // namespace stand_in::device
