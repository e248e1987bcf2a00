// `strainctl exec`, which does the plugin's work from inside each task, for sites without the plugin.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "posix/process.h"
#include "spank/ending/restart_link.h"
#include "spank/node/gpu_survey.h"
#include "spank/step/program.h"
#include "spank/step/task.h"
#include "spank/strainctl/commands.h"
#include "spank/strainctl/query_cache.h"
#include "spank/strainctl/shared_secrets.h"
#include "spank/strainctl/slurm_tools.h"
#include "spank/strainctl/supervisor.h"
#include "spank/usage/usage_report.h"
#include "spank/watch/ptrace_access.h"

namespace strain::spank {
namespace {

void warn(const std::string& text) { std::fprintf(stderr, "strainctl: warning: %s\n", text.c_str()); }

bool has_other_tasks(const Environment& slurm) { return to_number(slurm.get("SLURM_STEP_NUM_TASKS")) > 1; }

// A task cannot see srun's -K0, but it inherits the variable that does the same.
bool ends_on_failure(const Environment& slurm) {
  return has_other_tasks(slurm) && slurm.get("SLURM_KILL_BAD_EXIT") != "0";
}

// We must ask Slurm, because no variable says where rank 0 is in an arbitrary or heterogeneous step, or even
// that a step is heterogeneous.
Layout ask_layout(QueryCache& queries, const Environment& slurm) {
  if (slurm.number("SLURM_STEP_NUM_NODES") == 1) return {{slurm.get("SLURMD_NODENAME"), {0}}};
  return parse_layout(queries.ask({"sattach", "--layout", step_name(slurm)}));
}

Rendezvous ask_rendezvous(QueryCache& queries, const Environment& slurm, const Options& options) {
  const Layout layout = ask_layout(queries, slurm);
  const std::string& name = first_rank_node(layout);
  const std::string record = queries.ask({"scontrol", "show", "node", name});
  const NodeRecord node{name, field(record, "NodeHostName"), field(record, "NodeAddr")};
  if (node.address.empty()) throw Refusal("`scontrol show node " + name + "` shows no NodeAddr");
  // Reserved ports are usable only in a step of one component, since each component has different ones.
  const bool one_component =
      !is_heterogeneous(layout) && std::ssize(layout) == slurm.number("SLURM_STEP_NUM_NODES");
  const int port =
      choose_port(slurm.number("SLURM_JOB_ID"), slurm.number("SLURM_STEP_ID"),
                  one_component ? slurm.get("SLURM_STEP_RESV_PORTS") : "", {}, ephemeral_ports());
  Rendezvous rendezvous{
      .address = node.address, .port = options.port.value_or(port), .node_ranks = rank_nodes(layout)};
  // All tasks must choose the same address, and only the tasks on rank 0's node know its other addresses.
  if (slurm.number("SLURM_STEP_NUM_NODES") == 1) rendezvous.other_addresses = known_addresses(node, "");
  return rendezvous;
}

// Without task/affinity, only the controller knows which cores are the job's.
std::vector<int> ask_job_cores(QueryCache& queries, const Environment& slurm, const Machine& machine) {
  const std::string here = slurm.get("SLURMD_NODENAME");
  int threads = 1;
  if (!machine.cores.empty() && machine.cores[0].cpus.count() > 1) {
    threads =
        to_number(field(queries.ask({"scontrol", "show", "node", here}), "ThreadsPerCore"), 1).value_or(1);
  }
  std::vector<int> cores;
  for (const auto& line :
       split(queries.ask({"scontrol", "--details", "show", "job", slurm.get("SLURM_JOB_ID")}), "\n")) {
    if (std::ranges::count(expand_hosts(field(line, "Nodes")), here) == 0) continue;
    for (const int cpu : to_numbers(field(line, "CPU_IDs"), kMaxCpus).value_or(std::vector<int>())) {
      if (cpu % threads == 0) cores.push_back(cpu / threads);
    }
    break;
  }
  return cores;
}

// Returns the job's memory on this node, or 0. A lone srun sets no variable that says it.
int ask_job_mebibytes(QueryCache& queries, const Environment& slurm) {
  for (const auto& line :
       split(queries.ask({"scontrol", "--details", "show", "job", slurm.get("SLURM_JOB_ID")}), "\n")) {
    if (std::ranges::count(expand_hosts(field(line, "Nodes")), slurm.get("SLURMD_NODENAME")) > 0)
      return to_number(field(line, "Mem")).value_or(0);
  }
  return 0;
}

// Returns the job's number of CPUs on this node, or 0 if the node is not in the job. Slurm gives a list such
// as "8(x2),4", in the order of the job's nodes.
int job_cpus_here(const Environment& slurm) {
  const Words nodes = expand_hosts(slurm.get("SLURM_JOB_NODELIST"));
  auto position = std::ranges::find(nodes, slurm.get("SLURMD_NODENAME")) - nodes.begin();
  for (const std::string& run : split(slurm.get("SLURM_JOB_CPUS_PER_NODE"), ",")) {
    const Words numbers = split(run, "(x)");
    position -= numbers.size() == 2 ? to_number(numbers[1]).value_or(1) : 1;
    if (position < 0 && !numbers.empty()) return to_number(numbers[0]).value_or(0);
  }
  return 0;
}

void count_cores(Node& node, const Environment& slurm) {
  const int threads = node.machine.cores.empty() ? 1 : static_cast<int>(node.machine.cores[0].cpus.count());
  const int step_cpus = to_number(slurm.get("SLURM_CPUS_ON_NODE")).value_or(0);
  const bool confined = !slurm.get("SLURM_CPU_BIND_LIST").empty() ||
                        std::cmp_less_equal(node.machine.allowed.count(), step_cpus);
  node.step_core_count = confined ? (step_cpus + threads - 1) / threads : 0;
  node.job_core_count = job_cpus_here(slurm) / threads;
}

// Call this before creating the QueryCache. The tasks wait for each other here, and the cache's first task
// serves the others only after it has planned its own start.
Node survey_node(const Environment& slurm) {
  Node node{.host_name = own_host_name(), .interfaces = own_interfaces()};
  node.read_machine("");
  node.gpus = survey_gpus(node.machine, slurm, {});
  return node;
}

// Binds this task and returns its environment. Sets `reports` to the address of rank 0's supervisor.
Environment prepare(QueryCache& queries, const Arguments& arguments, const Environment& slurm, Node node,
                    report::Address& reports) {
  Step step{.options = parse_options(arguments.options), .command = arguments.rest};
  if (!step.options.config.empty()) {
    try {
      step.options.config = locate_config(step.options.config, {""});
    } catch (const Refusal& refusal) {
      if (!starts_container(step.command)) throw;
      if (slurm.get("SLURM_PROCID") == "0")
        warn(refusal.what() + std::string(", unless the container has it"));
    }
  }
  // task/affinity describes its default binding as masks. It does the same for most of the user's bindings,
  // so those cannot be recognized.
  const std::string bind_type = slurm.get("SLURM_CPU_BIND_TYPE");
  step.user_binds =
      !bind_type.empty() && (slurm.get("SLURM_CPU_BIND_LIST").empty() || !bind_type.ends_with("mask_cpu:"));
  step.rendezvous = ask_rendezvous(queries, slurm, step.options);
  reports = agree_on_report_address(queries, slurm, step.rendezvous.address);
  const std::string users_secret = slurm.get("STRAIN_SECRET");
  step.rendezvous.secret = users_secret.empty() ? reports.secrets.rendezvous : users_secret;
  if (slurm.get("SLURM_CPU_BIND_LIST").empty()) node.step_cores = ask_job_cores(queries, slurm, node.machine);
  count_cores(node, slurm);
  TaskPlan plan = prepare_task(step, node, slurm);
  if (plan.local_rank == 0) {
    for (const Warning& warning : plan.warnings) warn(warning.text);
  }
  plan.environment.set("STRAIN_REPORTS", has_other_tasks(slurm) ? reports.for_tasks() : "");
  return std::move(plan.environment);
}

}  // namespace

int exec_command(const Words& words) {
  Arguments arguments = parse_arguments(words, {kOptionSpecs.begin(), kOptionSpecs.end()});
  Environment environment(environ);
  std::optional<QueryCache> queries;
  report::Address reports;
  std::optional<usage::Samplers> samplers;
  hold_failure_signal();
  try {
    if (arguments.rest.empty()) throw Refusal("exec needs a command: srun strainctl exec -- python train.py");
    if (words.size() > arguments.rest.size() &&
        words.rbegin()[std::ssize(arguments.rest)] == "--deepspeed-report")
      refuse_detached_value(arguments.rest[0], "--deepspeed-report");
    if (arguments.has("deepspeed")) refuse_detached_value(arguments.rest[0]);
    if (arguments.get("deepspeed") != "off") {
      const Node node = survey_node(environment);
      queries.emplace(step_name(environment) + " " + environment.get("SLURMD_NODENAME"));
      environment = prepare(*queries, arguments, environment, node, reports);
      if (const auto file = parse_options(arguments.options).report) {
        if (environment.get("SLURM_PROCID") == "0") usage::check_json_file(*file);
        // The sampler starts before this process adopts orphans, so that ending the program does not end it.
        samplers.emplace(1, ask_job_mebibytes(*queries, environment)).start(0, node, environment);
      }
    }
  } catch (const Refusal&) {
    queries.reset();
    if (to_number(environment.get("SLURM_LOCALID")).value_or(0) != 0) {
      // The node's first task prints the error, and this exit must not end the step before it does.
      sleep(1);
      return 1;
    }
    if (ends_on_failure(environment)) announce_failure(step_name(environment));
    throw;
  }

  // Only the child returns from fork_supervised().
  const Options options = queries ? parse_options(arguments.options) : Options();
  const bool restarts = !environment.get(kRestartAddressVariable).empty();
  if (queries && (has_other_tasks(environment) || observes_step(options) || restarts))
    fork_supervised(environment, options, reports, ends_on_failure(environment), *queries, samplers);
  release_failure_signal();
  environment.set(kRestartAddressVariable, "");
  if (queries) watch::allow_sampling(environment);
  Words entries;
  for (const auto& [name, value] : environment.variables())
    entries.emplace_back(name).append("=").append(value);
  execvpe(arguments.rest[0].c_str(), to_argv(arguments.rest).data(), to_argv(entries).data());
  throw Refusal("cannot run " + quote(arguments.rest[0]) + ": " + std::strerror(errno));
}

}  // namespace strain::spank
