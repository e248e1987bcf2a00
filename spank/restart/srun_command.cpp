#include "spank/restart/srun_command.h"

#include <algorithm>
#include <filesystem>

#include "spank/step/rendezvous.h"

namespace strain::spank {
namespace {

[[noreturn]] void refuse_fixed_nodes(const std::string& cause) {
  throw Refusal("run cannot move a step that has " + cause +
                " to other nodes; describe the step with --nodes, --ntasks and --nodelist instead");
}

int64_t in_proportion(int64_t count, int nodes, int full_nodes) {
  return std::max<int64_t>(nodes, count * nodes / full_nodes);
}

}  // namespace

SrunCommand::SrunCommand(Words words, Environment environment)
    : words_(std::move(words)), environment_(std::move(environment)), line_(words_) {
  if (words_.empty() || std::filesystem::path(words_[0]).filename() != "srun" || line_.command().empty())
    throw Refusal("run needs an srun command: strainctl run -- srun --deepspeed python train.py");
  if (std::ranges::count(words_, ":") > 0 || !environment_.get("SLURM_HET_SIZE").empty())
    throw Refusal("run cannot restart a heterogeneous step or job; start srun without it");
  for (const std::string option : {"async", "jobid", "no-allocate"}) {
    if (line_.value(option))
      throw Refusal("run must wait for a step of its own job; leave out srun's --" + option);
  }
  for (const std::string option : {"nodefile", "relative"}) {
    if (line_.value(option)) refuse_fixed_nodes("--" + option);
  }
  if (!environment_.get("SLURM_HOSTFILE").empty()) refuse_fixed_nodes("SLURM_HOSTFILE");
  if (setting("distribution", "SLURM_DISTRIBUTION").starts_with("arbitrary"))
    refuse_fixed_nodes("--distribution=arbitrary");
}

Words SrunCommand::expand(const std::string& option) const {
  const std::string list = line_.value(option).value_or("");
  if (list.find('/') != std::string::npos)
    throw Refusal("run cannot read srun's --" + option + " from a file; give the names of the nodes");
  return expand_hosts(list);
}

std::string SrunCommand::setting(const std::string& option, const std::string& variable) const {
  return line_.value(option).value_or(environment_.get(variable));
}

StepSize SrunCommand::size(int job_nodes) const {
  const int tasks = to_number(setting("ntasks", "SLURM_NTASKS")).value_or(0);
  const int required = static_cast<int>(required_nodes().size());
  int nodes = required > 0 ? required : job_nodes;
  if (const Words range = split(line_.value("nodes").value_or(""), "-"); !range.empty()) {
    const int most = std::min(job_nodes, to_number(range.back(), 1).value_or(job_nodes));
    nodes = std::max(most, to_number(range.front()).value_or(0));
  }
  return {tasks > 0 ? std::min(nodes, tasks) : nodes, tasks};
}

std::string SrunCommand::output_folder() const {
  const std::string flag = "--output_dir";
  const Words& command = line_.command();
  std::string folder;
  for (size_t at = 0; at < command.size(); ++at) {
    if (command[at] == flag && at + 1 < command.size()) folder = command[at + 1];
    if (command[at].starts_with(flag + "=")) folder = command[at].substr(flag.size() + 1);
  }
  if (folder.empty()) return "";
  return std::filesystem::path(line_.value("chdir").value_or("")) / folder;
}

Words SrunCommand::shrinking_options(StepSize full_size, int nodes) const {
  const auto scaled = [&](int count) { return std::to_string(in_proportion(count, nodes, full_size.nodes)); };
  Words options{"--nodes=" + std::to_string(nodes)};
  if (full_size.tasks > 0) options.push_back("--ntasks=" + scaled(full_size.tasks));
  // The value has the form [TYPE:]COUNT.
  const std::string gpus = setting("gpus", "SLURM_GPUS");
  const size_t count_at = gpus.rfind(':') + 1;
  if (const auto count = to_number(gpus.substr(count_at), 1))
    options.push_back("--gpus=" + gpus.substr(0, count_at) + scaled(*count));
  return options;
}

// Our options go after the user's, because srun obeys the last of two.
Words SrunCommand::with(const StepChanges& changes) const {
  auto program = words_.end() - std::ssize(line_.command());
  if (*(program - 1) == "--") --program;
  Words words(words_.begin(), program);

  // sbatch --export=NONE also applies to the job's steps.
  const std::string exported = setting("export", "SLURM_EXPORT_ENV");
  if (!exported.empty() && exported != "ALL") {
    const bool none = exported == "NONE" || exported == "NIL";
    words.push_back("--export=STRAIN_RESTART_COUNT,STRAIN_RESTART_ID" + (none ? "" : "," + exported));
  }
  if (changes.is_restart) words.emplace_back("--open-mode=append");
  if (changes.overlaps_lost_step) {
    // srun refuses --exclusive with --overlap. The rest of what --exclusive means is --exact.
    const auto is_exclusive = [](const std::string& word) { return word.starts_with("--exclus"); };
    std::ranges::replace_if(words, is_exclusive, "--exact");
    words.emplace_back("--overlap");
  }
  if (const int nodes = static_cast<int>(changes.nodes.size()); nodes > 0) {
    words.push_back("--nodelist=" + join(changes.nodes, ","));
    if (nodes < changes.full_size.nodes)
      std::ranges::move(shrinking_options(changes.full_size, nodes), std::back_inserter(words));
  }
  words.insert(words.end(), program, words_.end());
  return words;
}

}  // namespace strain::spank
