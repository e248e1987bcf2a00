#include "spank/watch/activity.h"

#include <unistd.h>

#include <cstdlib>

namespace strain::spank::watch {
namespace {

// Threads that wake up on timers use less than this share of a core.
constexpr double kIdleCpuShare = 0.02;
// User and system time are each rounded down to a tick.
constexpr int kRoundingTicks = 2;
// A background thread that only logs stays below this rate.
constexpr double kLightIoBytesPerSecond = 16384;

// Returns the number on the line "NAME: NUMBER", which must not be the first line.
int64_t number_after(const std::string& text, const std::string& name) {
  const size_t at = text.find("\n" + name + ":");
  return at == std::string::npos ? 0 : std::strtoll(text.c_str() + at + name.size() + 2, nullptr, 10);
}

// The first two counts cover read() and write(). The others cover mapped files too.
std::optional<int64_t> read_io_bytes(const std::string& path) {
  const auto text = read_file(path);
  if (!text) return std::nullopt;
  const std::string lines = "\n" + *text;
  int64_t bytes = 0;
  for (const char* name : {"rchar", "wchar", "read_bytes", "write_bytes"}) bytes += number_after(lines, name);
  return bytes;
}

std::string thread_path(pid_t pid, int thread, const char* file) {
  return proc_path(pid, "task/" + std::to_string(thread) + "/" + file);
}

// The process's own total is better where it can be used, since it includes the threads that have ended.
std::optional<int64_t> program_io_bytes(pid_t pid) {
  const auto total = read_io_bytes(proc_path(pid, "io"));
  std::vector<int> threads = numbered_entries(proc_path(pid, "task"));
  const auto keeps_house = [&](int thread) {
    return is_housekeeping(read_file(thread_path(pid, thread, "comm")).value_or(""));
  };
  if (!total || std::erase_if(threads, keeps_house) == 0) return total;
  int64_t bytes = 0;
  for (const int thread : threads) bytes += read_io_bytes(thread_path(pid, thread, "io")).value_or(0);
  return bytes;
}

}  // namespace

std::optional<Counters> read_counters(pid_t pid) {
  const auto process = read_process(pid);
  if (!process) return std::nullopt;
  return Counters{
      .cpu_ticks = process->cpu_ticks,
      .io_bytes = program_io_bytes(pid),
      .main_io_bytes = read_io_bytes(thread_path(pid, pid, "io")).value_or(0),
      .sleeps = number_after(read_file(proc_path(pid, "status")).value_or(""), "voluntary_ctxt_switches"),
      .runnable = process->state == 'R'};
}

Activity activity_between(const Counters& before, const Counters& after, Clock::duration elapsed) {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  const bool woke = after.sleeps != before.sleeps;
  if (!before.io_bytes || !after.io_bytes) {
    if (woke) return Activity::kWorking;  // For all that we can see, it did I/O.
  } else if (const int64_t bytes = std::abs(*after.io_bytes - *before.io_bytes); bytes > 0) {
    const bool heavy = static_cast<double>(bytes) > kLightIoBytesPerSecond * seconds;
    return heavy || woke || after.main_io_bytes != before.main_io_bytes ? Activity::kWorking
                                                                        : Activity::kUnclear;
  }
  const double idle_ticks =
      kIdleCpuShare * seconds * static_cast<double>(sysconf(_SC_CLK_TCK)) + kRoundingTicks;
  // On a crowded core a process may want the CPU all the time, and get little of it.
  const bool starved = before.runnable && after.runnable;
  return starved || static_cast<double>(after.cpu_ticks - before.cpu_ticks) > idle_ticks ? Activity::kUnclear
                                                                                         : Activity::kIdle;
}

}  // namespace strain::spank::watch
