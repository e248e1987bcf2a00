#include "spank/plugin/interlock.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "posix/environment.h"

namespace strain::spank {
namespace {

constexpr const char* kTaskProlog = "SLURM_TASK_PROLOG";
constexpr const char* kJobLock =
    "/strain: the job has --deepspeed, but the plugin spank_strain.so is missing or stale where srun runs";

// Change this text whenever the handoff changes in a way that other versions of the plugin cannot read.
constexpr std::string_view kCommandLock =
    "/strain: the plugin spank_strain.so is missing or stale on this node, so --deepspeed cannot start/";

// Returns the step's argv, or null if it has none.
char** program_of(spank_t spank) {
  int count = 0;
  char** words = nullptr;
  spank_get_item(spank, S_JOB_ARGV, &count, &words);
  return count > 0 && words != nullptr && words[0] != nullptr ? words : nullptr;
}

// A parallel debugger reads the program's name from srun.
bool under_debugger() {
  const auto* flag = static_cast<const int*>(dlsym(RTLD_DEFAULT, "MPIR_being_debugged"));
  return flag != nullptr && *flag != 0;
}

}  // namespace

void lock_job() { setenv(kTaskProlog, kJobLock, 0); }

void unlock_job() {
  if (environment_variable(kTaskProlog) == kJobLock) unsetenv(kTaskProlog);
}

void lock_command(spank_t spank) {
  char** program = program_of(spank);
  // srun may free the new text, so it comes from srun's allocator.
  if (program != nullptr && !under_debugger())
    *program = slurm_xstrdup(std::string(kCommandLock).append(*program).c_str());
}

bool unlock_command(spank_t spank) {
  char** program = program_of(spank);
  if (program == nullptr || !std::string_view(*program).starts_with(kCommandLock)) return false;
  const char* name = *program + kCommandLock.size();
  std::memmove(*program, name, std::strlen(name) + 1);
  return true;
}

void lock_rank_variables() {
  for (const char* name : {"RANK", "WORLD_SIZE"})
    setenv(name, "unknown, since the plugin spank_strain.so is missing or stale on this node", 1);
}

std::string describe_unconnected_nodes(const Layout& layout, const std::set<std::string>& answered) {
  constexpr size_t kMostNamed = 16;
  Words silent;
  for (const NodeTasks& node : layout) {
    if (!answered.contains(node.name)) silent.push_back(node.name);
  }
  const std::string others =
      silent.size() > kMostNamed ? " and " + std::to_string(silent.size() - kMostNamed) + " more" : "";
  silent.resize(std::min(silent.size(), kMostNamed));
  return "the plugin did not answer on " + (silent.empty() ? "some nodes" : join(silent, ",") + others) +
         "; either spank_strain.so is missing or stale there, a firewall blocks connections to srun, or the "
         "step ended before it started there; `strainctl check` lists the nodes that lack the plugin";
}

}  // namespace strain::spank
