// `strainctl stacks`, which says where each rank of a running job is.
//
// It runs `strainctl node-stacks` on every node, in a step of its own. Slurm thereby checks who is asking,
// and a job pays nothing until someone does.
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <set>

#include "spank/ending/channel.h"
#include "spank/strainctl/commands.h"
#include "spank/strainctl/slurm_tools.h"
#include "spank/watch/collect.h"
#include "spank/watch/diagnosis.h"
#include "spank/watch/tool.h"

namespace strain::spank {
namespace {

constexpr const char* kStacksStepName = "strain-stacks";

// A node prefixes each line with this tag and its name. The number is the version of the lines' format.
constexpr const char* kStacksTag = "strain-stacks-1";
constexpr const char* kNodeStarted = "started";
constexpr const char* kNodeFinished = "finished";

// One dead node can keep srun from reaching others. So once the nodes that do start have stopped arriving,
// each of the rest gets an srun of its own.
constexpr std::chrono::seconds kAskSinglyAfter(1), kLateStartTime(3), kFirstStartTime(15),
    kLongestAnswerTime(60);
constexpr size_t kMostSingleSruns = 64;

struct RunningStep {
  std::string job;
  std::string name;  // "JOB.STEP"
  Words nodes;
};

// Returns the job's plain number, which the tasks of an array and the parts of a heterogeneous job have too.
std::string find_own_running_job(const std::string& typed) {
  const ToolOutput listing = run_tool({"squeue", "--noheader", "--jobs=" + typed, "--format=%A %U %T"});
  const bool unknown = listing.text.empty() || listing.text.find("Invalid job id") != std::string::npos;
  if (unknown) throw Refusal("there is no job " + typed + " in the queue; `squeue --me` lists yours");
  const Words lines = split(listing.text, "\n");
  if (!listing.ok)
    throw Refusal("`squeue` failed with " + quote(join(lines, "; ")) +
                  "; it must be on PATH and reach the controller");
  const auto exact =
      std::ranges::find_if(lines, [&](const auto& line) { return line.starts_with(typed + " "); });
  if (exact == lines.end() && lines.size() > 1)
    throw Refusal(typed + " stands for several jobs; name one, as in " + typed + "_0");
  const Words fields = split(exact == lines.end() ? lines.at(0) : *exact, " ");
  if (fields.at(1) != std::to_string(getuid()))
    throw Refusal("job " + typed + " belongs to another user, and only that user can ask for its stacks");
  if (fields.at(2) != "RUNNING")
    throw Refusal("job " + typed + " is " + fields[2] + ", and only a running job has stacks to read");
  return fields[0];
}

// Returns the job's steps, or only the one with the number `wanted`.
std::vector<RunningStep> find_steps(const std::string& job, const std::string& wanted) {
  std::map<int, Words> nodes_of;
  for (const std::string& line :
       split(ask_slurm({"squeue", "--noheader", "--steps", "--jobs=" + job, "--format=%i %N %j"}), "\n")) {
    const Words fields = split(line, " ");
    if (fields.size() < 3 || fields[2] == kStacksStepName) continue;
    // The components of a heterogeneous step are listed as JOB.STEP+0, JOB.STEP+1 and so on.
    const std::string id = fields[0].substr(fields[0].find('.') + 1);
    const auto number = to_number(id.substr(0, id.find('+')));
    if (number && (wanted.empty() || number == to_number(wanted)))
      std::ranges::copy(expand_hosts(fields[1]), std::back_inserter(nodes_of[*number]));
  }
  if (nodes_of.empty()) {
    throw Refusal("job " + job + " has no running step" +
                  (wanted.empty() ? " that srun started" : " " + wanted) + "; `squeue --steps --jobs " + job +
                  "` lists its steps");
  }
  std::vector<RunningStep> steps;
  steps.reserve(nodes_of.size());
  for (const auto& [number, nodes] : nodes_of)
    steps.push_back({job, join({job, std::to_string(number)}, "."), nodes});
  return steps;
}

// Asks a step's nodes for their stacks.
class Survey {
 public:
  explicit Survey(RunningStep step) : step_(std::move(step)) {
    for (const std::string& node : step_.nodes) nodes_[node].node = node;
  }

  std::vector<watch::NodeStacks> run() {
    const auto began_at = Clock::now();
    start_srun(step_.nodes);
    read_until(
        [&] { return started_.empty() ? began_at + kFirstStartTime : last_start_at_ + kAskSinglyAfter; });
    for (const std::string& node : step_.nodes) {
      if (!started_.contains(node) && step_.nodes.size() > 1 && sruns_.size() <= kMostSingleSruns)
        start_srun({node});
    }
    const auto asked_at = Clock::now();
    read_until([&] {
      if (finished_ < started_.size()) return asked_at + kLongestAnswerTime;
      return started_.empty() ? asked_at + kLateStartTime : last_start_at_ + kLateStartTime;
    });
    for (watch::Tool& srun : sruns_) {
      if (finished_ < nodes_.size()) srun.abandon();
    }
    while (finished_ == nodes_.size() && watch::Tool::read_some(sruns_, Clock::now() + kLateStartTime)) {
    }
    if (finished_ == 0 && !complaint_.empty()) {
      throw Refusal("cannot run strainctl on the nodes of step " + step_.name + ": " + quote(complaint_) +
                    "; the nodes must be up, and have strainctl at the same path as this host");
    }
    std::vector<watch::NodeStacks> nodes;
    nodes.reserve(nodes_.size());
    for (auto& [name, stacks] : nodes_) nodes.push_back(std::move(stacks));
    return nodes;
  }

 private:
  void start_srun(const Words& nodes) {
    // The caller may be inside a job, whose variables srun would take for options.
    Words variables;
    for (const char* const* entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      const bool is_option =
          text.starts_with("SLURM_") || text.starts_with("_SLURM_") || text.starts_with("SRUN_");
      if (!is_option || text.starts_with("SLURM_CONF")) variables.emplace_back(text);
    }
    const std::string count = std::to_string(nodes.size());
    Words command = split(
        "srun --overlap --whole --mem=0 --gres=none --mpi=none --cpu-bind=none --input=none --chdir=/ "
        "--export=ALL --quiet --kill-on-bad-exit=0 --wait=0 --time=2 --ntasks-per-node=1",
        " ");
    command.insert(command.end(),
                   {"--job-name=" + std::string(kStacksStepName), "--jobid=" + step_.job, "--nodes=" + count,
                    "--ntasks=" + count, "--nodelist=" + join(nodes, ","),
                    std::filesystem::read_symlink("/proc/self/exe"), "node-stacks", step_.name});
    sruns_.emplace_back(std::move(command), std::move(variables));
  }

  void read_until(const auto& deadline) {
    for (bool more = true; more && finished_ < nodes_.size();) {
      more = watch::Tool::read_some(sruns_, deadline());
      for (watch::Tool& srun : sruns_) {
        const size_t whole_lines = srun.output.rfind('\n') + 1;
        for (const std::string& line : split(srun.output.substr(0, whole_lines), "\n")) take_line(srun, line);
        srun.output.erase(0, whole_lines);
      }
    }
  }

  void take_line(const watch::Tool& srun, std::string line) {
    if (!line.starts_with(kStacksTag)) {
      if (complaint_.empty()) complaint_ = line;
      return;
    }
    take_word(line);
    const auto node = nodes_.find(take_word(line));
    if (node == nodes_.end()) return;
    // A late node may be reached by two sruns, and then only the first counts.
    const auto [source, is_first_line] = started_.emplace(node->first, &srun);
    if (source->second != &srun) return;
    if (is_first_line) last_start_at_ = Clock::now();
    if (line == kNodeFinished && !std::exchange(node->second.answered, true)) ++finished_;
    node->second.decode(line);
  }

  RunningStep step_;
  std::list<watch::Tool> sruns_;
  std::map<std::string, watch::NodeStacks> nodes_;
  std::map<std::string, const watch::Tool*> started_;
  Clock::time_point last_start_at_;
  size_t finished_ = 0;
  std::string complaint_;  // the first line of output that is not ours
};

// Returns each node's ranks as SLURM_PROCID numbers them, or nothing if Slurm does not say.
Layout find_ranks(const RunningStep& step) {
  Layout layout = parse_layout(run_tool({"sattach", "--layout", step.name}).text);
  return layout.size() == step.nodes.size() && !is_heterogeneous(layout) ? layout : Layout();
}

// Slurm forgets a task that has exited, so only the step's layout shows that one is missing.
void add_exited_tasks(std::vector<watch::NodeStacks>& nodes, const Layout& layout) {
  for (watch::NodeStacks& node : nodes) {
    const auto expected = std::ranges::find(layout, node.node, &NodeTasks::name);
    if (!node.answered || expected == layout.end() ||
        std::ranges::any_of(node.ranks, &watch::RankStack::launched))
      continue;
    for (const int rank : expected->ranks) {
      if (std::ranges::count(node.ranks, rank, &watch::RankStack::rank) == 0)
        node.ranks.push_back({.rank = rank});
    }
  }
}

}  // namespace

int stacks_command(const Words& words) {
  const Words rest = parse_arguments(words, {}).rest;
  const Words parts = rest.size() == 1 ? split(rest[0], ".") : Words();
  if (parts.empty() || parts.size() > 2 || join(parts, ".") != rest[0] ||
      parts[0].find_first_not_of("0123456789_+") != std::string::npos ||
      (parts.size() == 2 && !to_number(parts[1])))
    throw Refusal("stacks needs one job or step, as in `strainctl stacks 1234` or `strainctl stacks 1234.0`");
  const std::vector<RunningStep> steps =
      find_steps(find_own_running_job(parts[0]), parts.size() == 2 ? parts[1] : "");
  for (const RunningStep& step : steps) {
    const Layout layout = find_ranks(step);
    std::vector<watch::NodeStacks> nodes = Survey(step).run();
    add_exited_tasks(nodes, layout);
    const watch::Diagnosis diagnosis = watch::diagnose(nodes, SIZE_MAX);
    std::printf("%sstep %s: %s\n%s", &step == steps.data() ? "" : "\n", step.name.c_str(),
                diagnosis.summary.empty() ? "all its tasks have exited" : diagnosis.summary.c_str(),
                diagnosis.details.c_str());
  }
  return 0;
}

int node_stacks_command(const Words& words) {
  const Environment slurm(environ);
  const std::string node = slurm.get("SLURMD_NODENAME");
  if (words.size() != 1 || node.empty()) throw Refusal("node-stacks is only for `strainctl stacks` to run");
  const auto print = [&](const std::string& line) {
    std::printf("%s %s %s\n", kStacksTag, node.c_str(), line.c_str());
  };
  print(kNodeStarted);
  std::fflush(stdout);
  // The columns are PID, JOBID, STEPID, LOCALID and GLOBALID. Only the tasks themselves have the last two.
  const ToolOutput listing = run_tool({"scontrol", "listpids", words[0]});
  watch::Tasks tasks;
  for (const std::string& line : split(listing.text, "\n")) {
    const Words fields = split(line, " ");
    const auto pid = fields.size() == 5 ? to_number(fields[0], 1) : std::nullopt;
    const auto id = pid ? to_number(fields[4]) : std::nullopt;
    // In a heterogeneous step, only the variable counts through all the components.
    if (pid && id) tasks[to_number(watch::environment_of(*pid).get("SLURM_PROCID")).value_or(*id)] = *pid;
  }
  if (tasks.empty() && !run_tool({"scontrol", "--version"}).ok)
    throw Refusal("scontrol is not on the PATH on " + node);
  for (const std::string& line : watch::collect_stacks(tasks, slurm).encode()) print(line);
  print(kNodeFinished);
  return 0;
}

}  // namespace strain::spank
