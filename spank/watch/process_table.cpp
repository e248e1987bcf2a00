#include "spank/watch/process_table.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "spank/watch/tool.h"

namespace strain::spank::watch {

std::string proc_path(pid_t pid, std::string_view file) {
  return ("/proc/" + std::to_string(pid) + "/").append(file);
}

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder, unreadable), end; entry != end;
       entry.increment(unreadable)) {
    if (const auto number = to_number(entry->path().filename().string())) numbers.push_back(*number);
  }
  return numbers;
}

std::optional<Process> read_process(pid_t pid) {
  // The file has the form "PID (NAME) STATE PARENT GROUP ...", and NAME may contain spaces and parentheses.
  constexpr size_t kFirstTime = 11, kTimes = 4;
  const std::string stat = read_file(proc_path(pid, "stat")).value_or("");
  const size_t open = stat.find('('), close = stat.rfind(')');
  const Words fields = split(stat.substr(close + 1), " ");
  if (fields.size() < kFirstTime + kTimes) return std::nullopt;
  Process process{.pid = pid,
                  .parent = to_number(fields[1]).value_or(0),
                  .group = to_number(fields[2]).value_or(0),
                  .state = fields[0][0],
                  .name = stat.substr(open + 1, close - open - 1)};
  for (size_t i = 0; i < kTimes; ++i)
    process.cpu_ticks += std::strtoll(fields[kFirstTime + i].c_str(), nullptr, 10);
  return process;
}

std::optional<std::string> read_memory_file(pid_t pid, std::string_view file) {
  const auto in_kernel = [&](int thread) {
    const std::string stat =
        read_file(proc_path(pid, "task/" + std::to_string(thread) + "/stat")).value_or("");
    return stat.substr(stat.rfind(')') + 1).starts_with(" D");
  };
  if (std::ranges::none_of(numbered_entries(proc_path(pid, "task")), in_kernel))
    return read_file(proc_path(pid, file));
  std::list<Tool> tools;
  const Tool& cat = tools.emplace_back(Words{"cat", proc_path(pid, file)}, Words());
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  while (Tool::read_some(tools, deadline)) {
  }
  return cat.succeeded() ? std::optional(cat.output) : std::nullopt;
}

Environment environment_of(pid_t pid) {
  Environment::Variables variables;
  for (const std::string& entry : split(read_memory_file(pid, "environ").value_or(""), {"\0", 1})) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return Environment(std::move(variables));
}

bool is_housekeeping(std::string_view name) {
  // These are our own helpers, the threads of PyTorch's store and NCCL watchdog and of CUDA's driver, and
  // programs that log a node's load.
  constexpr std::array kPrefixes{"strain-monitor", "strain-watch",    "strain-usage",    "strain-wandb",
                                 "pt_tcpstore",    "pt_nccl_watchdg", "pt_nccl_heartbt", "cuda-EvtHandlr",
                                 "wandb-",         "nvidia-smi"};
  return std::ranges::any_of(kPrefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

ProcessTable::ProcessTable() {
  for (const pid_t pid : numbered_entries("/proc")) {
    auto process = read_process(pid);
    if (!process || is_housekeeping(process->name)) continue;
    // A process whose main thread has exited looks like a zombie while its other threads run.
    if (process->state == 'Z' && numbered_entries(proc_path(pid, "task")).size() <= 1) continue;
    children_.emplace(process->parent, pid);
    processes_.emplace(pid, std::move(*process));
  }
}

const Process* ProcessTable::find(pid_t pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : &found->second;
}

std::vector<pid_t> ProcessTable::children(pid_t parent) const {
  std::vector<pid_t> found;
  for (auto [child, end] = children_.equal_range(parent); child != end; ++child)
    found.push_back(child->second);
  return found;
}

std::vector<pid_t> ProcessTable::members(pid_t group) const {
  std::vector<pid_t> found;
  for (const auto& [pid, process] : processes_) {
    if (process.group == group) found.push_back(pid);
  }
  return found;
}

std::vector<pid_t> ProcessTable::family(const std::vector<pid_t>& roots) const {
  std::vector<pid_t> found;
  std::set<pid_t> seen;
  const auto add = [&](const std::vector<pid_t>& pids) {
    for (const pid_t pid : pids) {
      if (processes_.contains(pid) && seen.insert(pid).second) found.push_back(pid);
    }
  };
  add(roots);
  for (size_t next = 0; next < found.size();) add(children(found[next++]));
  return found;
}

}  // namespace strain::spank::watch
