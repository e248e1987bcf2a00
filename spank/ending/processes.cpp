#include "spank/ending/processes.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <set>

#include "spank/base/text.h"

namespace strain::spank {
namespace {

std::vector<int> numbered_entries(const char* folder) {
  std::vector<int> numbers;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder, unreadable), end; entry != end;
       entry.increment(unreadable)) {
    if (const auto number = to_number(entry->path().filename().string())) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

pid_t parent_of(pid_t process) {
  // The file has the form "PID (NAME) STATE PARENT ...", and NAME may itself contain spaces and parentheses.
  const std::string stat = read_file("/proc/" + std::to_string(process) + "/stat").value_or("");
  const Words fields = split(stat.substr(stat.rfind(')') + 1), " ");
  return fields.size() > 1 ? to_number(fields[1]).value_or(0) : 0;
}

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
