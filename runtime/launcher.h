// What the launcher says of this process, in the environment.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// A launcher's claim that this process is one of several.
struct Launch {
  std::string launcher;  // for people: "srun"
  int rank = 0;
  int size = 1;
  std::string remedy;        // how to start the same tasks with PMIx
  bool reused_task = false;  // it offers PMIx, but an earlier program of this task has used that
};

// Nothing for a lone process, such as a batch script's own command in an allocation of many tasks.
std::optional<Launch> launch_of_several();

// Where srun's tasks can meet without PMIx.
struct RendezvousAddress {
  std::string address;
  std::string port;
  std::string step;    // the same for all tasks that belong together
  std::string secret;  // which only they have
};

// From MASTER_ADDR, MASTER_PORT and STRAIN_SECRET. Nothing under another launcher, which may itself listen
// there.
std::optional<RendezvousAddress> rendezvous_address(const Launch& launch);

// Slurm's ids of this job and step.
std::optional<std::string> slurm_job_id();
std::optional<std::string> slurm_step_id();

// How often Slurm has requeued this job.
int slurm_restart_count();

// Whether a PMIx server awaits this very process, and not a launcher of its own above it.
bool pmix_offered();

// Throws if RANK and WORLD_SIZE, which the plugin exports, say otherwise.
void check_rank_variables(int rank, int size, const char* authority);

// The name of a variable that gives this process GPUs.
std::optional<std::string> gpu_grant();

// The PCI address of the GPU that the plugin chose for this process.
std::optional<std::string> assigned_gpu();

// Names or addresses, the likeliest to lie on the job's own network first.
std::vector<std::string> hosts_reachable_by_all();

// What print_error() prints, without a word to the plugin.
void write_error_line(std::string_view cause);

// Tells the plugin or `strainctl exec` that the user has been told why the step is about to fail. They repeat
// it as the step's last line.
void tell_plugin_of_error(std::string_view cause);

std::string host_name();

}  // namespace strain
