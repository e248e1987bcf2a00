// Reads NCCL's settings in the same way as NCCL does.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace strain::fabric {

// Returns the environment variable `name` if it is set. Otherwise returns the first value for it in
// NCCL_CONF_FILE (by default ~/.nccl.conf), and then in /etc/nccl.conf. The two default files are looked up
// under `root`.
std::optional<std::string> nccl_setting(const std::filesystem::path& root, const std::string& name);

// Returns the names that NCCL passes to dlopen, in order, for this value of NCCL_NET_PLUGIN. `stem` is
// "libnccl-net", or "librccl-net" for AMD's port of NCCL.
std::vector<std::string> net_plugin_names(const std::optional<std::string>& setting, const std::string& stem);

// Compares without regard to case, as NCCL does for network names and for "none".
bool is_set_to(const std::optional<std::string>& setting, const char* value);

}  // namespace strain::fabric
