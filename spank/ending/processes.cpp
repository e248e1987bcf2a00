#include "spank/ending/processes.h"

#include <unistd.h>

#include <csignal>
#include <map>
#include <set>

#include "spank/watch/process_table.h"

namespace strain::spank {
using watch::numbered_entries;

pid_t parent_of(pid_t process) { return watch::read_process(process).value_or(watch::Process()).parent; }

void signal_processes(int signal, std::optional<pid_t> ancestor, std::optional<pid_t> group) {
  std::multimap<pid_t, pid_t> children;
  std::vector<pid_t> family;
  if (ancestor) family.push_back(*ancestor);
  std::set<pid_t> members;
  for (const pid_t process : numbered_entries("/proc")) {
    children.emplace(parent_of(process), process);
    if (group && getpgid(process) == *group) members.insert(process);
  }
  for (size_t next = 0; next < family.size(); ++next) {
    while (const auto child = children.extract(family[next])) family.push_back(child.mapped());
  }
  for (const pid_t process : family) members.erase(process);
  family.insert(family.end(), members.begin(), members.end());
  // Parents are signalled first, so that a shell receives the signal before it sees its command exit.
  for (const pid_t process : family) {
    if (process != ancestor && process != getpid()) kill(process, signal);
  }
}

void close_descriptors_except(int kept) {
  for (const int descriptor : numbered_entries("/proc/self/fd")) {
    if (descriptor != kept) close(descriptor);
  }
}

}  // namespace strain::spank
