#include "runtime/host_warnings.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "runtime/job.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kEnoughBytes = uint64_t{1} << 30;

std::vector<fs::path> entries(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

bool variable_is(const char* name, const char* value) {
  const char* given = std::getenv(name);
  return given != nullptr && strcasecmp(given, value) == 0;
}

bool has_active_port(const fs::path& adapter) {
  return std::ranges::any_of(entries(adapter / "ports"), [](const fs::path& port) {
    std::string state;
    std::getline(std::ifstream(port / "state"), state);
    return state.ends_with(": ACTIVE");
  });
}

bool can_open_verbs(const fs::path& node) {
  return node.filename().string().starts_with("uverbs") && access(node.c_str(), R_OK | W_OK) == 0;
}

// Why NCCL would pass over this host's RDMA adapters; null if it would not, or there are none.
const char* obstacle_to_rdma(const fs::path& root) {
  const std::vector<fs::path> adapters = entries(root / "sys/class/infiniband");
  if (adapters.empty()) return nullptr;
  if (variable_is("NCCL_IB_DISABLE", "1")) return "NCCL_IB_DISABLE is set. Unset it";
  if (variable_is("NCCL_NET", "Socket")) return "NCCL_NET asks for them. Unset it";
  if (std::ranges::none_of(adapters, has_active_port)) return "no port is active. See what ibstat says";
  if (std::ranges::none_of(entries(root / "dev/infiniband"), can_open_verbs)) {
    return "this task cannot open /dev/infiniband/uverbs*. Give the job, and its container, those devices";
  }
  void* verbs = dlopen("libibverbs.so.1", RTLD_LAZY);
  if (verbs == nullptr) return "libibverbs.so.1 is missing. Install rdma-core";
  dlclose(verbs);
  return nullptr;
}

}  // namespace

std::vector<std::string> local_warnings(const fs::path& root, bool across_nodes) {
  std::vector<std::string> warnings;
  if (const char* obstacle = across_nodes ? obstacle_to_rdma(root) : nullptr) {
    warnings.push_back(fmt::format("NCCL would use sockets although there is an RDMA device: {}.", obstacle));
  }
  if (rlimit locked{};
      across_nodes && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < kEnoughBytes) {
    warnings.push_back(fmt::format(
        "the memlock limit is {} KiB, too low for RDMA. Give slurmd LimitMEMLOCK=infinity, and set "
        "PropagateResourceLimitsExcept=MEMLOCK in slurm.conf.",
        locked.rlim_cur >> 10));
  }
  std::error_code absent;
  const uint64_t shared_bytes = fs::space(root / "dev/shm", absent).capacity;
  if (absent || shared_bytes < kEnoughBytes) {
    warnings.push_back(fmt::format(
        "/dev/shm holds {} MiB, and the ranks of a node exchange data there. Give it at least 1 GiB.",
        absent ? 0 : shared_bytes >> 20));
  }
  return warnings;
}

std::vector<std::string> gather_warnings(Job& job, const std::vector<std::string>& mine) {
  std::string report = job.self().host;
  for (const std::string& warning : mine) report += '\n' + warning;
  std::map<std::string, std::set<std::string>> hosts_of;
  for (const std::string& theirs : job.exchange(report)) {
    std::istringstream lines(theirs);
    std::string host;
    std::getline(lines, host);
    for (std::string warning; std::getline(lines, warning);) hosts_of[warning].insert(host);
  }
  std::vector<std::string> warnings;
  warnings.reserve(hosts_of.size());
  for (const auto& [warning, hosts] : hosts_of) {
    warnings.push_back(fmt::format("warning: on {}{}, {}", *hosts.begin(),
                                   hosts.size() > 1 ? fmt::format(" and {} more", hosts.size() - 1) : "",
                                   warning));
  }
  return warnings;
}

std::vector<std::string> host_warnings(Job& job, bool for_any_job) {
  return gather_warnings(job, local_warnings("/", for_any_job || job.self().local_size < job.self().size));
}

}  // namespace strain
