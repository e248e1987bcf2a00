// Reads what /proc says about this host's processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>

#include "spank/base/environment.h"

namespace strain::spank::watch {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  char state = 'Z';  // the state of its main thread, as ps shows it
  std::string name;
  int64_t cpu_ticks = 0;  // includes all its threads, and the children that it has waited for
};

std::string proc_path(pid_t pid, std::string_view file);

// Returns the numbers among the names in a folder, such as the threads in /proc/PID/task.
std::vector<int> numbered_entries(const std::string& folder);

// Returns nothing if there is no such process. A thread's id works too.
std::optional<Process> read_process(pid_t pid);

// Reads a file, such as `maps`, for which the kernel locks the process's memory. A thread that is stuck in
// the kernel may hold that lock, and then this gives up after a second.
std::optional<std::string> read_memory_file(pid_t pid, std::string_view file);

// Returns the variables that the process started with, or none if they cannot be read.
Environment environment_of(pid_t pid);

// Returns whether a thread or process of this name only monitors the program or keeps its connections alive.
// These stay active while the program hangs.
bool is_housekeeping(std::string_view name);

// The live processes at one moment, without the housekeeping ones.
class ProcessTable {
 public:
  ProcessTable();

  const Process* find(pid_t pid) const;
  std::vector<pid_t> children(pid_t parent) const;
  std::vector<pid_t> members(pid_t group) const;

  // Returns the roots that are alive and all their descendants, with parents before their children.
  std::vector<pid_t> family(const std::vector<pid_t>& roots) const;

 private:
  std::map<pid_t, Process> processes_;
  std::multimap<pid_t, pid_t> children_;
};

}  // namespace strain::spank::watch
