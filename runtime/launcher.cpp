#include "runtime/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "posix/environment.h"
#include "runtime/error.h"
#include "runtime/tcp/route.h"

namespace strain {
namespace {

// An empty variable counts as unset.
std::optional<std::string> text_variable(const char* name) {
  std::string value = environment_variable(name);
  if (value.empty()) return std::nullopt;
  return value;
}

std::optional<int> int_variable(const char* name) {
  const std::string value = environment_variable(name);
  int parsed = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), parsed);
  if (error != std::errc() || *end != '\0') return std::nullopt;
  return parsed;
}

// A batch script has no step id, and salloc's shell has none or one beyond the range of int.
bool in_srun_step() { return int_variable("SLURM_STEP_ID").has_value(); }

std::optional<Launch> launch_from(const char* launcher, const char* rank_name, const char* size_name,
                                  const char* remedy) {
  const auto rank = int_variable(rank_name);
  const auto size = int_variable(size_name);
  if (!rank || !size || *size < 2) return std::nullopt;
  return Launch{launcher, *rank, *size, remedy};
}

constexpr const char* kReplaceLauncher =
    "strain needs no launcher of its own: start one task per GPU with `srun --deepspeed`, `srun --mpi=pmix` "
    "or Open MPI's `mpirun`.";

std::optional<Launch> torchrun() {
  if (!text_variable("TORCHELASTIC_RUN_ID")) return std::nullopt;
  return launch_from("torchrun", "RANK", "WORLD_SIZE", kReplaceLauncher);
}

// The plugin sets the same variables as DeepSpeed's launcher, but its WORLD_SIZE equals the step's number of
// tasks.
std::optional<Launch> deepspeed() {
  if (!text_variable("CROSS_SIZE") || int_variable("WORLD_SIZE") == int_variable("SLURM_STEP_NUM_TASKS"))
    return std::nullopt;
  return launch_from("deepspeed", "RANK", "WORLD_SIZE", kReplaceLauncher);
}

std::optional<Launch> srun() {
  if (!in_srun_step()) return std::nullopt;
  return launch_from(
      "srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
      "Give srun the option --deepspeed, or --mpi=pmix if `srun --mpi=list` shows it. Ranks on GPUs can "
      "also meet at a MASTER_ADDR and MASTER_PORT that you export, together with a STRAIN_SECRET.");
}

}  // namespace

std::optional<Launch> launch_of_several() {
  // One launcher can run inside another and inherit its variables, so the likely innermost one is tried
  // first.
  for (const auto& launch :
       {torchrun(), deepspeed(),
        launch_from("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", kReplaceLauncher), srun(),
        launch_from("mpiexec", "PMI_RANK", "PMI_SIZE", kReplaceLauncher),
        launch_from("a launcher that sets RANK and WORLD_SIZE", "RANK", "WORLD_SIZE", kReplaceLauncher)}) {
    if (launch) return launch;
  }
  return std::nullopt;
}

std::optional<RendezvousAddress> rendezvous_address(const Launch& launch) {
  const auto address = text_variable("MASTER_ADDR");
  const auto port = text_variable("MASTER_PORT");
  if (launch.launcher != "srun" || !address || !port) return std::nullopt;
  return RendezvousAddress{*address, *port, slurm_job_id().value_or("") + '.' + slurm_step_id().value_or(""),
                           environment_variable("STRAIN_SECRET")};
}

std::optional<std::string> slurm_job_id() { return text_variable("SLURM_JOB_ID"); }

std::optional<std::string> slurm_step_id() {
  return in_srun_step() ? text_variable("SLURM_STEP_ID") : std::nullopt;
}

int slurm_restart_count() { return int_variable("SLURM_RESTART_COUNT").value_or(0); }

std::optional<std::string> strainctl_restart_id() { return text_variable("STRAIN_RESTART_ID"); }

int strainctl_restart_count() { return int_variable("STRAIN_RESTART_COUNT").value_or(0); }

bool pmix_offered() {
  return text_variable("PMIX_NAMESPACE") && text_variable("PMIX_RANK") && !torchrun() && !deepspeed();
}

void check_rank_variables(int rank, int size, const char* authority) {
  const auto given_rank = text_variable("RANK");
  const auto given_size = text_variable("WORLD_SIZE");
  if (!given_rank || !given_size || (int_variable("RANK") == rank && int_variable("WORLD_SIZE") == size))
    return;
  throw Error(
      "RANK={} and WORLD_SIZE={}, but {} makes this rank {} of {}. Start strain directly from srun or "
      "mpirun, with no launcher in between, or unset the two variables.",
      *given_rank, *given_size, authority, rank, size);
}

std::optional<std::string> gpu_grant() {
  // A step inherits its job's list even if it asked for no GPU.
  for (const char* name : {in_srun_step() ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS", "STRAIN_GPU"}) {
    if (text_variable(name)) return name;
  }
  if (int_variable("SLURM_GPUS_ON_NODE") > 0) return "SLURM_GPUS_ON_NODE";
  // Users write -1 to hide all GPUs, and older versions of Slurm write NoDevFiles.
  const auto visible = text_variable("CUDA_VISIBLE_DEVICES");
  if (visible && visible != "-1" && visible != "NoDevFiles") return "CUDA_VISIBLE_DEVICES";
  return std::nullopt;
}

std::optional<std::string> assigned_gpu() { return text_variable("STRAIN_GPU"); }

std::vector<std::string> hosts_reachable_by_all() {
  std::vector<std::string> hosts;
  for (const char* name : {"MASTER_ADDR", "SLURM_LAUNCH_NODE_IPADDR"}) {
    if (const auto host = text_variable(name)) hosts.push_back(*host);
  }
  hosts.push_back(host_name());
  return hosts;
}

void write_error_line(std::string_view cause) {
  std::fflush(stdout);
  const std::string line = fmt::format("strain: error: {}\n", cause);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

// The plugin's `explained` report carries the cause. spank/ defines the format of such lines.
void tell_plugin_of_error(std::string_view cause) {
  constexpr size_t kMaxBytes = 1500;
  std::istringstream reports(environment_variable("STRAIN_REPORTS"));
  std::string host, port, token, line(cause.substr(0, kMaxBytes));
  std::ranges::replace(line, '\n', ' ');
  if (reports >> host >> port >> token)
    tcp::send_line(host, port, fmt::format("{} explained {}", token, line));
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace strain
