#include "fabric/fabric.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "fabric/nccl_settings.h"
#include "posix/folder.h"

namespace strain::fabric {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// EFA is the only RDMA adapter with Amazon's PCI vendor id.
bool is_efa(const fs::path& adapter) { return first_line(adapter / "device/vendor") == "0x1d0f"; }

bool has_active_port(const fs::path& adapter) {
  return std::ranges::any_of(entries_if_readable(adapter / "ports"), [](const fs::path& port) {
    return first_line(port / "state").ends_with(": ACTIVE");
  });
}

// Each of the next four functions returns a cause and its remedy, or "" if there is no obstacle.

// `devices` is the common prefix of the device files' paths, such as "dev/cxi".
std::string obstacle_to_devices(const fs::path& root, const fs::path& devices) {
  const auto opens = [&](const fs::path& file) {
    return file.filename().string().starts_with(devices.filename().string()) &&
           access(file.c_str(), R_OK | W_OK) == 0;
  };
  if (std::ranges::any_of(entries_if_readable(root / devices.parent_path()), opens)) return "";
  return "this task cannot open /" + devices.string() + "*. Give the job, and its container, those devices";
}

// NCCL drives InfiniBand and RoCE itself, through the verbs library.
std::string obstacle_to_verbs(const fs::path& root, const std::vector<fs::path>& adapters) {
  if (is_set_to(nccl_setting(root, "NCCL_IB_DISABLE"), "1")) return "NCCL_IB_DISABLE is set. Unset it";
  if (std::ranges::none_of(adapters, has_active_port)) return "no port is active. See what ibstat says";
  if (auto obstacle = obstacle_to_devices(root, "dev/infiniband/uverbs"); !obstacle.empty()) return obstacle;
  void* verbs = dlopen("libibverbs.so.1", RTLD_LAZY);
  if (verbs == nullptr) return "libibverbs.so.1 is missing. Install rdma-core";
  dlclose(verbs);
  return "";
}

// The plugin is never unloaded, since libfabric's providers may leave signal handlers behind.
std::string obstacle_to_loading(const std::string& plugin) {
  void* handle = dlopen(plugin.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return "its libfabric plugin does not load (" + std::string(dlerror()) +
           "). Load the site's aws-ofi-nccl module, or add that plugin's and libfabric's folders to "
           "LD_LIBRARY_PATH";
  }
  // dlsym also searches the libraries that the plugin needs.
  if (dlsym(handle, "fi_getinfo") != nullptr) return "";
  return "its network plugin, " + plugin +
         ", does not use libfabric. Set NCCL_NET_PLUGIN to the path of aws-ofi-nccl's library";
}

// NCCL reaches Slingshot and EFA only through aws-ofi-nccl, a plugin that calls libfabric.
std::string obstacle_to_libfabric(const fs::path& root, const std::string& stem) {
  const auto setting = nccl_setting(root, "NCCL_NET_PLUGIN");
  std::string obstacle = "NCCL_NET_PLUGIN turns its libfabric plugin off. Unset it";
  bool is_specific = false;
  for (const std::string& name : net_plugin_names(setting, stem)) {
    const std::string found = obstacle_to_loading(name);
    if (found.empty()) return "";
    // An error from a library that exists is more useful than "file not found", so the first such error is
    // kept.
    if (is_specific) continue;
    obstacle = found;
    is_specific = found.find("(" + name + ": cannot open") == std::string::npos;
  }
  // aws-ofi-nccl may be installed under this name alone, which NCCL does not try by itself.
  if (!setting && obstacle_to_loading(stem + "-ofi.so").empty())
    return "it does not look for " + stem + "-ofi.so unless told to. Set NCCL_NET_PLUGIN=ofi";
  return obstacle;
}

}  // namespace

std::optional<Library> library_for_gpus(const fs::path& root) {
  std::error_code absent;
  if (fs::exists(root / "sys/module/nvidia", absent)) return Library::kNccl;
  if (fs::exists(root / "sys/module/amdgpu", absent)) return Library::kRccl;
  return std::nullopt;
}

std::optional<Finding> inspect(const fs::path& root, Library library) {
  const std::vector<fs::path> adapters = entries_if_readable(root / "sys/class/infiniband");
  const bool slingshot = !entries_if_readable(root / "sys/class/cxi").empty(),
             efa = std::ranges::any_of(adapters, is_efa);
  if (!slingshot && adapters.empty()) return std::nullopt;

  const auto forced = nccl_setting(root, "NCCL_NET");
  const bool forces_sockets = is_set_to(forced, "Socket");
  std::string obstacle;
  if (forces_sockets) {
    obstacle = "NCCL_NET asks for sockets. Unset it";
  } else if (!slingshot && !efa) {
    obstacle = obstacle_to_verbs(root, adapters);
  } else if (is_set_to(forced, "IB")) {
    obstacle = "NCCL_NET asks for InfiniBand. Unset it";
  } else {
    obstacle = obstacle_to_libfabric(root, library == Library::kNccl ? "libnccl-net" : "librccl-net");
    if (obstacle.empty())
      obstacle = obstacle_to_devices(root, slingshot ? "dev/cxi" : "dev/infiniband/uverbs");
  }

  Finding finding{.network = slingshot ? "Slingshot" : efa ? "EFA" : "RDMA"};
  if (obstacle.empty()) return finding;
  // With NCCL_NET set, NCCL tries no other network.
  finding.warning = std::string(library == Library::kNccl ? "NCCL" : "RCCL") +
                    (forced && !forces_sockets ? " would not start" : " would use sockets (TCP)") +
                    " although there is " + (slingshot ? "a " : "an ") + finding.network +
                    " device: " + obstacle + ".";
  return finding;
}

}  // namespace strain::fabric
