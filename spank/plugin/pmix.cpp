#include "spank/plugin/pmix.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace strain::spank {
namespace {

using PathBuffer = std::array<char, PATH_MAX>;

// Looks for mpi_pmix.so next to the plugins that srun has already loaded, since SPANK does not expose
// PluginDir.
int find_beside_plugin(dl_phdr_info* object, size_t /*size*/, void* result) {
  const char* slash = std::strrchr(object->dlpi_name, '/');
  if (slash == nullptr) return 0;
  auto& path = *static_cast<PathBuffer*>(result);
  for (const char* kind : {"/select_", "/auth_", "/hash_"}) {
    if (std::strncmp(slash, kind, std::strlen(kind)) != 0) continue;
    std::snprintf(path.data(), path.size(), "%.*s/mpi_pmix.so", static_cast<int>(slash - object->dlpi_name),
                  object->dlpi_name);
    if (access(path.data(), R_OK) == 0) return 1;
  }
  return 0;
}

}  // namespace

bool slurm_offers_pmix() {
  PathBuffer path{};
  if (dl_iterate_phdr(find_beside_plugin, &path) == 0) return false;
  // Some distributions ship mpi_pmix.so without the libpmix that it loads, and srun then exits. The only way
  // to find out is to initialize the plugin, which we do in a child process so that srun is unaffected.
  const pid_t child = fork();
  if (child == 0) {
    close(STDERR_FILENO);
    void* plugin = dlopen(path.data(), RTLD_LAZY);
    const auto start = plugin == nullptr ? nullptr : reinterpret_cast<int (*)()>(dlsym(plugin, "init"));
    _exit(start != nullptr && start() == 0 ? 0 : 1);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace strain::spank
