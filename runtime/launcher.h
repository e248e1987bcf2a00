// Reads what the launcher (srun, mpirun, torchrun or the like) says about this process in the environment.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// Describes a process that a launcher has started as one of several.
struct Launch {
  std::string launcher;  // its name for messages, such as "srun"
  int rank = 0;
  int size = 1;
  std::string remedy;        // how to start the same tasks with PMIx
  bool reused_task = false;  // whether an earlier program of this task has used the PMIx server
};

// Returns nothing for a lone process, such as a batch script's own command in an allocation of many tasks.
std::optional<Launch> launch_of_several();

// Says where srun's tasks can meet without PMIx.
struct RendezvousAddress {
  std::string address;
  std::string port;
  std::string step;    // the job and step ids, which all tasks of the step share
  std::string secret;  // known only to the tasks of the step
};

// Reads MASTER_ADDR, MASTER_PORT and STRAIN_SECRET. Returns nothing under a launcher other than srun, since
// such a launcher may itself listen on that port.
std::optional<RendezvousAddress> rendezvous_address(const Launch& launch);

// These return Slurm's ids of this job and of this step.
std::optional<std::string> slurm_job_id();
std::optional<std::string> slurm_step_id();

// Returns how often Slurm has requeued this job.
int slurm_restart_count();

// Under `strainctl run`, the first returns an id that all attempts share, and the second the number of
// earlier attempts.
std::optional<std::string> strainctl_restart_id();
int strainctl_restart_count();

// Returns whether a PMIx server expects this process. It is false if the process inherited the PMIx variables
// from torchrun or DeepSpeed's launcher.
bool pmix_offered();

// Throws if RANK and WORLD_SIZE, which the plugin exports, contradict `rank` and `size`. `authority` names
// the source of those two in the message.
void check_rank_variables(int rank, int size, const char* authority);

// Returns the name of a variable that shows that this process was given GPUs, if there is one.
std::optional<std::string> gpu_grant();

// Returns the PCI address of the GPU that the plugin chose for this process.
std::optional<std::string> assigned_gpu();

// Returns names or addresses of hosts that every rank can reach. The first is the most likely to be on the
// job's own network.
std::vector<std::string> hosts_reachable_by_all();

// Prints the same line as print_error(), but does not tell the plugin.
void write_error_line(std::string_view cause);

// Tells the plugin or `strainctl exec` that the user has been told why the step is about to fail. They repeat
// it as the step's last line.
void tell_plugin_of_error(std::string_view cause);

std::string host_name();

}  // namespace strain
