#include "spank/usage/process_meter.h"

#include <unistd.h>

#include <algorithm>

#include "posix/folder.h"
#include "spank/base/text.h"

namespace strain::spank::usage {

struct ProcessMeter::Walk {
  ProcessSample sample;
  std::vector<pid_t> unvisited;
  std::map<pid_t, double> peak_bytes;
  std::map<std::string, double> waited_seconds;
};

std::optional<ProcessSample> ProcessMeter::sample() {
  Walk walk{.sample = {.waiting_seconds = previous_.waiting_seconds}};
  if (!add_process(process_, walk)) return std::nullopt;
  while (!walk.unvisited.empty()) {
    const pid_t process = walk.unvisited.back();
    walk.unvisited.pop_back();
    if (!walk.peak_bytes.contains(process)) add_process(process, walk);
  }
  // A child that is collected after its parent was read is missing from this one sum.
  walk.sample.cpu_seconds = std::max(walk.sample.cpu_seconds, previous_.cpu_seconds);
  peak_bytes_ = std::move(walk.peak_bytes);
  waited_seconds_ = std::move(walk.waited_seconds);
  previous_ = walk.sample;
  return walk.sample;
}

bool ProcessMeter::add_process(pid_t process, Walk& walk) const {
  // These are positions among the fields after the name, which may itself contain spaces and parentheses. The
  // four times are the user and system time of the process, and of the children that it has collected.
  constexpr size_t kState = 0, kFlags = 6, kFirstTime = 11, kTimes = 4, kThreads = 17;
  const std::string folder = root_ + "/proc/" + std::to_string(process);
  const std::string stat = read_file(folder + "/stat").value_or("");
  const Words fields = split(stat.substr(stat.rfind(')') + 1), " ");
  if (fields.size() <= kThreads) return false;
  if (process == process_) walk.sample.ended = fields[kState] == "Z" && fields[kThreads] == "1";
  const auto ticks_per_second = static_cast<double>(sysconf(_SC_CLK_TCK));
  for (size_t i = kFirstTime; i < kFirstTime + kTimes; ++i)
    walk.sample.cpu_seconds += leading_number(fields[i]).value_or(0) / ticks_per_second;

  // Until it calls exec, a task is a copy of slurmstepd, and its memory is not the program's.
  constexpr int64_t kForkedWithoutExec = 0x40;
  const auto flags = static_cast<int64_t>(leading_number(fields[kFlags]).value_or(0));
  const bool is_starting = process == process_ && (flags & kForkedWithoutExec) != 0;
  const std::string status = is_starting ? "" : read_file(folder + "/status").value_or("");
  const auto bytes = [&](const char* key) { return 1024 * listed_number(status, key).value_or(0); };
  walk.sample.memory_bytes += bytes("RssAnon:") + bytes("RssShmem:");
  const double peak_bytes = walk.peak_bytes[process] = bytes("VmHWM:");
  if (const auto before = peak_bytes_.find(process);
      before == peak_bytes_.end() || before->second < peak_bytes)
    walk.sample.spike_bytes += std::max(0.0, peak_bytes - bytes("VmRSS:"));

  add_threads(folder, walk);
  return true;
}

void ProcessMeter::add_threads(const std::string& folder, Walk& walk) const {
  for (const auto& thread : entries_if_readable(folder + "/task")) {
    for (const std::string& child : split(read_file(thread / "children").value_or(""), " \n")) {
      if (const auto process = to_number(child)) walk.unvisited.push_back(*process);
    }
    // The file holds the nanoseconds spent running, the nanoseconds spent waiting, and a count.
    const Words times = split(read_file(thread / "schedstat").value_or(""), " ");
    if (times.size() < 2) continue;
    const double waited = walk.waited_seconds[thread] = leading_number(times[1]).value_or(0) / 1e9;
    const auto before = waited_seconds_.find(thread);
    const double more = waited - (before == waited_seconds_.end() ? 0 : before->second);
    walk.sample.waiting_seconds = walk.sample.waiting_seconds.value_or(0) + std::max(0.0, more);
  }
}

}  // namespace strain::spank::usage
