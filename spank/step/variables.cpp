#include "spank/step/variables.h"

#include <algorithm>

#include "spank/step/program.h"

namespace strain::spank {
namespace {

using Variables = Environment::Variables;

// An outer torchrun or mpirun leaves these variables behind, and frameworks prefer them to RANK.
void drop_other_launchers(Environment& environment) {
  const Variables inherited = environment.variables();
  for (const auto& [name, value] : inherited) {
    for (const char* prefix :
         {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE", "TORCHELASTIC_RESTART_COUNT", "ROLE_RANK",
          "ROLE_WORLD_SIZE", "OMPI_COMM_WORLD_", "MV2_COMM_WORLD_", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"}) {
      if (name.starts_with(prefix)) environment.set(name, "");
    }
  }
}

std::string master_address(const Step& step, const Interface* interface) {
  if (interface == nullptr) return step.rendezvous.address;
  const Subnet subnet = Subnet::parse(step.network()).value_or(interface->subnet);
  const Words& others = step.rendezvous.other_addresses;
  const auto inside =
      std::ranges::find_if(others, [&](const auto& address) { return subnet.holds(address); });
  return inside == others.end() ? step.rendezvous.address : *inside;
}

// Returns the variables that replace any inherited value. An empty value unsets the variable.
Variables fixed_variables(const Environment& slurm, const Step& step, const TaskResources& task) {
  const int node_id = slurm.number("SLURM_NODEID");
  const auto& node_ranks = step.rendezvous.node_ranks;
  const std::string node_rank =
      std::to_string(node_id < std::ssize(node_ranks) ? node_ranks[node_id] : node_id);
  const std::string nodes = std::to_string(slurm.number("SLURM_STEP_NUM_NODES"));
  return {
      {"RANK", std::to_string(slurm.number("SLURM_PROCID"))},
      {"WORLD_SIZE", std::to_string(slurm.number("SLURM_STEP_NUM_TASKS"))},
      {"LOCAL_RANK", std::to_string(task.device)},
      {"LOCAL_WORLD_SIZE", std::to_string(task.local_size)},
      {"LOCAL_SIZE", std::to_string(task.local_size)},
      {"NODE_RANK", node_rank},
      {"GROUP_RANK", node_rank},
      {"CROSS_RANK", node_rank},
      {"GROUP_WORLD_SIZE", nodes},
      {"CROSS_SIZE", nodes},
      {"MASTER_ADDR", master_address(step, task.interface)},
      {"MASTER_PORT", std::to_string(step.rendezvous.port)},
      {"STRAIN_SECRET", step.rendezvous.secret},
      {"STRAIN_DEEPSPEED_CONFIG", step.options.config},
      {"STRAIN_ZERO_STAGE", step.options.zero_stage},
      {"STRAIN_OFFLOAD", step.options.offload},
      {"STRAIN_GPU", task.gpu_address},
  };
}

// Returns the variables that are set only if the user has not set them. One with an empty value is listed
// only so that its current value is passed on to containers.
Variables default_variables(const Step& step, const Node& node, const TaskResources& task) {
  Variables defaults{
      {"OMP_NUM_THREADS", std::to_string(task.threads)},
      // Slurm counts GPUs in bus order, and CUDA puts the fastest first unless told otherwise.
      {"CUDA_DEVICE_ORDER", task.has_gpu ? "PCI_BUS_ID" : ""},
      {"NCCL_SOCKET_IFNAME", ""},
      {"GLOO_SOCKET_IFNAME", ""},
      {"CUDA_VISIBLE_DEVICES", ""},
      {"ROCR_VISIBLE_DEVICES", ""},
  };
  if (task.interface != nullptr) {
    // NCCL treats the name as a prefix unless it starts with "=", so "eth1" would also select eth10.
    const std::string& name = task.interface->name;
    const bool ambiguous = std::ranges::any_of(node.interfaces, [&](const Interface& other) {
      return other.name != name && other.name.starts_with(name);
    });
    defaults["NCCL_SOCKET_IFNAME"] = (ambiguous ? "=" : "") + name;
    defaults["GLOO_SOCKET_IFNAME"] = name;
  }
  for (const auto& [name, value] : step.settings.variables) {
    if (!(name.ends_with("_SOCKET_IFNAME") && !step.options.network.empty())) defaults[name] = value;
  }
  return defaults;
}

}  // namespace

void export_variables(Environment& environment, const Step& step, const Node& node,
                      const TaskResources& task) {
  environment.drop_inherited_defaults();
  drop_other_launchers(environment);

  // --cleanenv lets only variables with such a prefix into the container.
  Words container_prefixes{"APPTAINERENV_"};
  if (mentions(step.command, {"singularity"})) container_prefixes.emplace_back("SINGULARITYENV_");

  for (const auto& [name, value] : fixed_variables(environment, step, task)) {
    environment.set(name, value);
    environment.set("SINGULARITYENV_" + name, "");
    for (const auto& prefix : container_prefixes) environment.set(prefix + name, value);
  }
  for (const auto& [name, value] : default_variables(step, node, task)) {
    environment.set_default(name, value);
    for (const auto& prefix : container_prefixes)
      environment.set_default(prefix + name, environment.get(name));
  }

  // Lightning refuses to run without this variable, which Slurm sets only for --ntasks-per-node.
  if (environment.get("SLURM_STEP_TASKS_PER_NODE").find(',') == std::string::npos) {
    environment.set("SLURM_NTASKS_PER_NODE", std::to_string(task.local_size));
  }
}

}  // namespace strain::spank
