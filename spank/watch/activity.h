// Tells from the kernel's counters what a process did between two moments. It needs no ptrace.
#pragma once

#include "spank/base/due_time.h"
#include "spank/watch/process_table.h"

namespace strain::spank::watch {

struct Counters {
  int64_t cpu_ticks = 0;
  std::optional<int64_t> io_bytes;  // without its housekeeping threads; empty if the kernel hides it
  // These three are about the main thread.
  int64_t main_io_bytes = 0;
  int64_t sleeps = 0;
  bool runnable = false;
};

// Returns nothing if the process has ended.
std::optional<Counters> read_counters(pid_t pid);

enum class Activity {
  kIdle,     // it used next to no CPU, and did no I/O
  kUnclear,  // it computed, or a background thread did a little I/O, as may also happen inside a collective
  kWorking,
};

Activity activity_between(const Counters& before, const Counters& after, Clock::duration elapsed);

}  // namespace strain::spank::watch
