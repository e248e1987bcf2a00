// The entry points that Slurm looks for. No exception escapes from them, and they never return an error to a
// daemon.
#include <cstdlib>
#include <memory>

#include "spank/base/build_mark.h"
#include "spank/plugin/client.h"
#include "spank/plugin/stepd.h"

// In C++ these constants would have internal linkage unless they were first declared extern.
extern "C" {
extern const char plugin_name[];
extern const char plugin_type[];
extern const unsigned int plugin_version;
extern const unsigned int spank_plugin_version;
SPANK_PLUGIN(strain, 1)
}

namespace {

using namespace strain::spank;

// These are globals because SPANK's callbacks have no argument for state. At most one of the two exists.
std::unique_ptr<Client> client;
std::unique_ptr<Stepd> stepd;

[[gnu::used]] constexpr BuildMark kBuildMark{.major = SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER),
                                             .minor = SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER)};

template <typename Work>
int guarded(Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    slurm_error("strain: %s", error.what());
    // An `optional` plugin has no other way to stop srun, sbatch or salloc.
    if (client) std::exit(1);
  }
  return ESPANK_SUCCESS;
}

int on_option(int index, const char* value, int /*remote*/) {
  return guarded([&] {
    if (client) client->take_option(index, value);
    if (stepd) stepd->take_handoff(value);
  });
}

void print_last_line(int exit_status, void* /*argument*/) noexcept {
  try {
    if (client) client->print_last_line(exit_status);
  } catch (const std::exception& error) {
    slurm_error("strain: %s", error.what());
  }
}

}  // namespace

extern "C" {

int slurm_spank_init(spank_t spank, int count, char** arguments) {
  return guarded([&] {
    const spank_context_t context = spank_context();
    const Settings settings = parse_settings({arguments, arguments + count});
    if (context == S_CTX_REMOTE) stepd = std::make_unique<Stepd>(spank, settings, on_option);
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR)
      client = std::make_unique<Client>(spank, settings, on_option);
  });
}

int slurm_spank_init_post_opt(spank_t spank, int /*count*/, char** /*arguments*/) {
  return guarded([&] {
    if (client) client->check_options();
    if (stepd) stepd->survey_node(spank);
  });
}

int slurm_spank_local_user_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  return guarded([&] {
    if (!client) return;
    client->hand_off(spank);
    // slurm_spank_exit does not get srun's exit status. This handler does, and it runs just before
    // slurm_spank_exit, while the plugin is still loaded.
    on_exit(print_last_line, nullptr);
  });
}

int slurm_spank_task_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  return guarded([&] {
    if (stepd) stepd->start_task(spank);
  });
}

int slurm_spank_task_exit(spank_t spank, int /*count*/, char** /*arguments*/) {
  return guarded([&] {
    if (stepd) stepd->note_exit(spank);
  });
}

int slurm_spank_exit(spank_t /*spank*/, int /*count*/, char** /*arguments*/) {
  client.reset();
  stepd.reset();
  return ESPANK_SUCCESS;
}
}
