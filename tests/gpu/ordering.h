// Reads the dry run's trace (see stand_in/trace.h), and finds races between its streams.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace strain::test {

struct Use {
  bool writes;
  std::string memory;
  uint64_t start;
  uint64_t bytes;
};

struct Call {
  uint64_t thread;
  uint64_t stream;
  std::string kind;
  std::string name;
  std::vector<Use> uses;
};

using Trace = std::vector<Call>;

Trace parse_trace(const std::string& text);

// Returns whether this call is an all-reduce whose result goes straight to the host. Each step ends with one,
// and so does each evaluation. Those that only warm NCCL up are not read back.
bool is_sum_for_host(const Trace& trace, Trace::const_iterator call);

// Returns the later work that nothing orders after `call`, so that a GPU may run it at the same time.
Trace work_beside(const Trace& trace, Trace::const_iterator call);

// Describes the first two pieces of work that touch the same device or pinned memory, one of them writing,
// and that a GPU may run in either order. Empty if there are none.
std::string first_race(const Trace& trace);

}  // namespace strain::test
