#include "spank/step/task.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "spank/node/affinity.h"
#include "spank/node/discovery.h"
#include "spank/step/program.h"
#include "spank/step/variables.h"

namespace strain::spank {
namespace {

class TaskPlanner {
 public:
  TaskPlanner(const Step& step, const Node& node, Environment environment)
      : step_(step), node_(node), plan_{.environment = std::move(environment)} {
    plan_.rank = variables().number("SLURM_PROCID");
    plan_.local_rank = variables().number("SLURM_LOCALID");
    tasks_ = static_cast<int>(split(variables().get("SLURM_GTIDS"), ",").size());
    if (plan_.local_rank >= tasks_)
      throw Refusal("SLURM_GTIDS does not list this task; start the command with srun");
    node_name_ = variables().get("SLURMD_NODENAME");
  }

  TaskPlan plan(const CpuLimits& limits) && {
    const GpuChoice gpus = find_gpu();
    check_gpus(gpus);
    find_cores(gpus, limits);
    check_cores();
    // A launcher's workers inherit the variable, and there is one of them for each GPU.
    const int workers = tasks_ == 1 && starts_workers(step_.command) ? std::max(1, gpus.granted) : 1;
    export_variables(variables(), step_, node_,
                     {.local_size = tasks_,
                      .device = gpus.device,
                      .gpu_address = gpus.gpu ? node_.machine.gpus[*gpus.gpu].address : "",
                      .has_gpu = gpus.granted > 0,
                      .threads = std::max(1, plan_.placement.threads / workers),
                      .interface = find_network()});
    plan_.map_line = "rank=" + std::to_string(plan_.rank) + " node=" + node_name_ +
                     " host=" + node_.host_name + " local_rank=" + std::to_string(plan_.local_rank) + " " +
                     placement_text(node_.machine, plan_.placement, gpus.granted > 0 ? "unknown" : "none");
    return std::move(plan_);
  }

 private:
  Environment& variables() { return plan_.environment; }

  void warn(const char* topic, const std::string& text) {
    plan_.warnings.push_back({topic, node_name_ + ": " + text});
  }

  GpuChoice find_gpu() {
    // With --gpu-bind=none, Slurm 22.05 unsets its lists of GPUs, which would let the task see other jobs'
    // GPUs.
    if (GpuList::from(variables()).ids.empty() && !node_.step_gpus.ids.empty()) {
      variables().set("SLURM_STEP_GPUS", join(node_.step_gpus.ids, ","));
      for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
        variables().set(name, join(node_.step_gpus.handles, ","));
      }
    }
    list_whole_view();
    return choose_gpu(node_.machine, node_.gpus, plan_.local_rank);
  }

  // survey_gpus() widens a task's view where Slurm has listed too few GPUs, and the variables must follow.
  void list_whole_view() {
    if (node_.gpus.views.empty()) return;
    std::vector<int> devices(node_.gpus.views.at(plan_.local_rank).size());
    if (GpuList::from(variables()).handles.size() >= devices.size()) return;
    std::iota(devices.begin(), devices.end(), 0);
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
      if (!variables().get(name).empty()) variables().set(name, join(devices, ","));
    }
  }

  void check_gpus(const GpuChoice& gpus) {
    const std::string granted = std::to_string(gpus.granted), tasks = std::to_string(tasks_);
    if (gpus.peers_hidden && tasks_ > 1) {
      warn("hidden",
           "--gpus-per-task or --gpu-bind hides each rank's peers, so LOCAL_RANK counts among the GPUs "
           "that the rank sees and repeats on the node; NCCL may be slower, and Lightning will fail; use "
           "--gpus-per-node=" +
               granted + " --ntasks-per-node=" + granted + " instead");
    } else if (tasks_ < gpus.granted && !starts_workers(step_.command)) {
      warn("idle", count_of(gpus.granted, "GPU") + " but " + count_of(tasks_, "task") + ", so " +
                       std::to_string(gpus.granted - tasks_) +
                       " may stay idle; use --ntasks-per-node=" + granted + ", or --gpus-per-node=" + tasks);
    }
    if (node_.gpus.peers_missing) {
      warn("late tasks",
           "some tasks on the node did not report their GPUs in time, so ranks may get cores far from their "
           "GPUs; start strainctl exec in every task at once, or use --gpus-per-node without --gpu-bind");
    }
    if (gpus.granted > 0 && !gpus.gpu) {
      warn("unidentified", "cannot identify GPU " + quote(gpus.name) + " among the " +
                               count_of(node_.machine.gpus.size(), "GPU") +
                               " on the PCI bus, so its rank's cores may be far from it");
    }
  }

  void find_cores(const GpuChoice& gpus, const CpuLimits& limits) {
    const Machine& machine = node_.machine;
    const Binding binding = step_.options.binding.value_or(step_.settings.binding);
    const CpuSet granted = granted_cpus(machine, node_.step_cores, limits);
    if (machine.cores.empty() || granted.none()) {
      warn("topology",
           "tasks keep Slurm's CPU binding, because " +
               (machine.cores.empty() ? node_.machine_problem : "the topology has none of the step's CPUs"));
      plan_.placement = {.cpus = limits.inherited,
                         .threads = to_number(variables().get("SLURM_CPUS_PER_TASK"), 1).value_or(1)};
      return;
    }
    Placement share = place(machine, granted, gpus.place_by, tasks_, binding).at(plan_.local_rank);
    plan_.binds = binding != Binding::kNone && !step_.user_binds;
    if (plan_.binds) {
      if (share.gpu != gpus.gpu) share.nics = describe_placement(machine, share.cpus, gpus.gpu).nics;
      share.gpu = gpus.gpu;
      plan_.placement = share;
    } else {
      // Unbound tasks share the same cores, so each must not start a thread for every core.
      plan_.placement = describe_placement(machine, limits.inherited, gpus.gpu);
      const bool unconfined = (granted & ~limits.inherited).none();
      if (unconfined) plan_.placement.threads = std::min(plan_.placement.threads, share.threads);
    }
  }

  void check_cores() {
    constexpr int kLargeAllocation = 4;
    const int step_cores = node_.step_core_count, job_cores = node_.job_core_count;
    const bool confined =
        (step_cores > 0 && step_cores <= tasks_) ||
        (step_.user_binds && describe_placement(node_.machine, plan_.placement.cpus, {}).threads == 1);
    if (!confined || job_cores < std::max(kLargeAllocation, 2 * tasks_)) return;
    const auto threads_per_core = node_.machine.cores.empty() ? 1 : node_.machine.cores[0].cpus.count();
    warn("one core",
         "each rank is confined to one core, though the job holds " + std::to_string(job_cores) +
             " here; give srun --cpus-per-task=" + std::to_string(job_cores / tasks_ * threads_per_core));
  }

  const Interface* find_network() {
    if (step_.network().empty()) return nullptr;
    if (const Interface* interface = find_interface(node_.interfaces, step_.network())) return interface;
    Words present;
    for (const Interface& one : node_.interfaces) {
      present.push_back(one.name + " " + one.address + "/" + std::to_string(one.subnet.prefix_bits));
    }
    const std::string problem = "no interface matches " + quote(step_.network()) +
                                "; give --deepspeed-iface one of: " + join(present, ", ");
    if (!step_.options.network.empty()) throw Refusal(problem);
    warn("network", "the site's network is not used, since " + problem);
    return nullptr;
  }

  const Step& step_;
  const Node& node_;
  TaskPlan plan_;
  int tasks_ = 0;
  std::string node_name_;
};

}  // namespace

void Node::read_machine(const std::string& xml_file) {
  try {
    machine = spank::read_machine(xml_file);
  } catch (const Refusal& refusal) {
    machine_problem = refusal.what();
  }
}

TaskPlan plan_task(const Step& step, const Node& node, const CpuLimits& limits, Environment environment) {
  return TaskPlanner(step, node, std::move(environment)).plan(limits);
}

TaskPlan prepare_task(const Step& step, const Node& node, Environment environment) {
  CpuLimits limits = own_cpu_limits();
  limits.slurm_masks = parse_cpu_masks(environment.get("SLURM_CPU_BIND_LIST"));
  TaskPlan plan = plan_task(step, node, limits, std::move(environment));
  const std::string here = plan.environment.get("SLURMD_NODENAME") + ": ";

  // A recorded machine may have CPUs that this host lacks. The placement is then shown but not applied.
  const bool binds = plan.binds && intersects(plan.placement.cpus, limits.host);
  if (binds && !bind_cpus(plan.placement.cpus)) {
    plan.warnings.push_back({"binding", here + "the kernel refuses CPUs " + cpu_list(plan.placement.cpus) +
                                            ", so the task keeps Slurm's CPU binding"});
  } else if (binds && plan.placement.numa.size() == 1) {
    // With several NUMA nodes, the kernel's default of memory local to the core is already right.
    prefer_memory(plan.placement.numa[0]);
  }
  if (plan.rank == 0 && !port_is_free(step.rendezvous.port)) {
    plan.warnings.push_back({"port", here + "MASTER_PORT " + std::to_string(step.rendezvous.port) +
                                         " is in use; choose another with --deepspeed-port"});
  }
  if (step.options.map) {
    // A single write keeps the lines of different ranks from being interleaved.
    const std::string line = "strain: " + plan.map_line + "\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
  }
  return plan;
}

std::string placement_text(const Machine& machine, const Placement& placement, const char* without_gpu) {
  const auto or_none = [](const std::string& text) { return text.empty() ? "none" : text; };
  return "gpu=" + (placement.gpu ? machine.gpus[*placement.gpu].address : without_gpu) +
         " cpus=" + cpu_list(placement.cpus) + " numa=" + or_none(join(placement.numa, ",")) +
         " nic=" + or_none(join(placement.nics, ","));
}

}  // namespace strain::spank
