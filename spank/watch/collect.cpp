#include "spank/watch/collect.h"

#include <filesystem>

#include "spank/watch/nccl_ras.h"

namespace strain::spank::watch {
namespace {

constexpr size_t kMostFrames = 100, kMostHelperFrames = 8, kMostHelpers = 4, kMostSampledChildren = 16;
// Reading a native stack takes ten times as long as reading Python's, so only the commonest stacks get it.
constexpr size_t kMostNativeStacks = 2;
// NCCL's verdict covers the whole job, so the other nodes need not ask for it.
constexpr int kNodesThatAskNccl = 2;

bool only_starts_others(const std::string& name) {
  constexpr std::array kNames{"sh",      "bash",      "dash",         "zsh",     "ksh",       "csh",
                              "tcsh",    "strainctl", "time",         "timeout", "apptainer", "singularity",
                              "starter", "appinit",   "starter-suid", "sinit"};
  return std::ranges::count(kNames, name) > 0;
}

// Returns the first Python process at or below `root`. If there is none, it returns the program that the
// shells and container runtimes there have started.
pid_t find_program(const ProcessTable& table, pid_t root) {
  const std::vector<pid_t> family = table.family({root});
  if (const auto python = std::ranges::find_if(family, runs_python); python != family.end()) return *python;
  pid_t pid = root;
  while (only_starts_others(table.find(pid)->name) && table.find(pid)->state != 'T' &&
         !table.children(pid).empty())
    pid = table.children(pid).back();
  return pid;
}

std::vector<RankStack> find_ranks(const ProcessTable& table, int task, pid_t task_pid) {
  if (table.find(task_pid) == nullptr) return {{.rank = task}};
  const pid_t program = find_program(table, task_pid);
  constexpr const char* kSetByTorchrun = "TORCHELASTIC_RUN_ID";
  std::vector<RankStack> ranks;
  if (environment_of(program).get(kSetByTorchrun).empty()) {
    for (const pid_t child : table.children(program)) {
      const Environment variables = environment_of(child);
      const auto rank = to_number(variables.get("RANK"));
      if (rank && !variables.get(kSetByTorchrun).empty())
        ranks.push_back({.rank = *rank, .launched = true, .pid = find_program(table, child)});
    }
  }
  if (ranks.empty()) ranks.push_back({.rank = task, .pid = program});
  for (RankStack& rank : ranks) {
    const Process& process = *table.find(rank.pid);
    rank.state = process.state == 't' ? 'T' : process.state;
    rank.program = process.name;
    rank.kernel_function = read_file(proc_path(rank.pid, "wchan")).value_or("");
    if (rank.kernel_function == "0" || rank.state == 'T') rank.kernel_function.clear();
  }
  return ranks;
}

// Keeps the innermost frames, and names their files from the process's working folder.
Frames shortened(Frames frames, size_t most, pid_t pid) {
  std::error_code unreadable;
  const std::string folder = std::filesystem::read_symlink(proc_path(pid, "cwd"), unreadable).string() + "/";
  frames.resize(std::min(frames.size(), most));
  for (Frame& frame : frames) {
    if (!unreadable && frame.is_users() && frame.place.starts_with(folder))
      frame.place.erase(0, folder.size());
  }
  return frames;
}

// Libraries have many threads and workers that idle. Only those that are in the user's code are of interest.
void add_helper(RankStack& rank, std::string title, const Frames& all_frames) {
  Frames frames = shortened(all_frames, kMostHelperFrames, rank.pid);
  if (rank.helpers.size() < kMostHelpers && std::ranges::any_of(frames, &Frame::is_users) &&
      std::ranges::count(rank.helpers, frames, &Helper::frames) == 0)
    rank.helpers.push_back({std::move(title), std::move(frames)});
}

void read_stacks(std::vector<RankStack>& ranks, Sampler& sampler) {
  std::vector<RankStack*> python;
  std::vector<pid_t> pids;
  for (RankStack& rank : ranks) {
    if (rank.state == RankStack::kExited || !runs_python(rank.pid)) continue;
    python.push_back(&rank);
    pids.push_back(rank.pid);
  }
  const std::vector<Sample> samples = sampler.stacks(pids);
  for (size_t i = 0; i < pids.size(); ++i) {
    RankStack& rank = *python[i];
    const std::vector<Thread>& threads = samples[i].threads;
    rank.problem = samples[i].problem;
    if (threads.empty()) continue;
    rank.frames = shortened(threads[0].frames, kMostFrames, rank.pid);
    rank.wait = python_wait(rank.frames);
    for (size_t t = 1; t < threads.size(); ++t)
      add_helper(rank, "thread " + quote(threads[t].name), threads[t].frames);
  }
}

// A call such as loss.item() or work.wait() has no Python frame that shows it to be a wait.
void find_native_waits(std::vector<RankStack>& ranks, Sampler& sampler) {
  std::map<Frames, std::vector<RankStack*>> by_stack;
  for (RankStack& rank : ranks) {
    if (!rank.frames.empty() && rank.wait.empty() && rank.state != 'T')
      by_stack[rank.frames].push_back(&rank);
  }
  std::vector<std::vector<RankStack*>> groups;
  groups.reserve(by_stack.size());
  for (const auto& [frames, members] : by_stack) groups.push_back(members);
  std::ranges::stable_sort(groups, std::greater(), [](const auto& members) { return members.size(); });
  std::vector<pid_t> pids(std::min(groups.size(), kMostNativeStacks));
  for (size_t i = 0; i < pids.size(); ++i) pids[i] = groups[i][0]->pid;
  const Words waits = sampler.native_waits(pids);
  for (size_t i = 0; i < pids.size(); ++i) {
    for (RankStack* rank : groups[i]) rank->wait = waits[i];
  }
}

// A rank that waits for the others is not held up by its children, so theirs are left out.
void read_childrens_stacks(std::vector<RankStack>& ranks, const ProcessTable& table, Sampler& sampler) {
  std::vector<RankStack*> parents;
  std::vector<pid_t> pids;
  for (RankStack& rank : ranks) {
    if (rank.frames.empty() || !rank.wait.empty()) continue;
    for (const pid_t child : table.family(table.children(rank.pid))) {
      if (pids.size() == kMostSampledChildren || !runs_python(child)) continue;
      parents.push_back(&rank);
      pids.push_back(child);
    }
  }
  const std::vector<Sample> samples = sampler.stacks(pids);
  for (size_t i = 0; i < pids.size(); ++i) {
    if (!samples[i].threads.empty())
      add_helper(*parents[i], "child process " + std::to_string(pids[i]), samples[i].threads[0].frames);
  }
}

}  // namespace

NodeStacks collect_stacks(const Tasks& tasks, const Environment& slurm) {
  NodeStacks stacks{.node = slurm.get("SLURMD_NODENAME"), .answered = true};
  const ProcessTable table;
  for (const auto& [task, pid] : tasks)
    std::ranges::move(find_ranks(table, task, pid), std::back_inserter(stacks.ranks));
  Sampler sampler(slurm.get("PATH"));
  read_stacks(stacks.ranks, sampler);
  find_native_waits(stacks.ranks, sampler);
  read_childrens_stacks(stacks.ranks, table, sampler);
  if (to_number(slurm.get("SLURM_NODEID")).value_or(0) >= kNodesThatAskNccl) return stacks;
  for (const RankStack& rank : stacks.ranks) {
    if (rank.state == RankStack::kExited || rank.state == 'T') continue;
    if (auto verdict = ask_nccl(rank.pid)) {
      stacks.nccl = std::move(*verdict);
      break;
    }
  }
  return stacks;
}

}  // namespace strain::spank::watch
