#include "trainer/memory/job_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "trainer/memory/gpu_reserve.h"
#include "trainer/memory/host_memory.h"

namespace strain {
namespace {

struct RankMemory {
  AvailableMemory available;
  MemorySizes sizes;
  int node_ranks = 1;
  Backend backend;
  bool is_ulimit = false;
};

}  // namespace

JobMemory measure_job_memory(Job& job, const Device& device, DType precision) {
  const Identity& self = job.self();
  RankMemory mine;
  std::string gpu_text, host_text;
  job.together([&] {
    const HostMemory host = measure_host_memory(self.local_size);
    mine = {{allocatable_gpu_bytes(device).value_or(INT64_MAX), host.bytes},
            {device.is_gpu() ? device.free_bytes().value() + device.used_bytes().value() : INT64_MAX,
             host.limit_bytes / (host.is_ulimit ? 1 : self.local_size)},
            self.local_size,
            backend_for(precision, device.is_gpu()),
            host.is_ulimit};
    const std::string where = self.size > self.local_size ? " on " + self.host : "";
    gpu_text =
        fmt::format("{}{} has {} free", device.description(), where, size_text(mine.available.gpu_bytes));
    host_text = fmt::format("{}{} ({}, with {} rank{} on the node) leaves it {}", host.limit_name, where,
                            size_text(host.limit_bytes), self.local_size, self.local_size == 1 ? "" : "s",
                            size_text(host.bytes));
  });

  const std::vector<RankMemory> all = job.gather(mine);
  const auto tightest = [&](int64_t AvailableMemory::*bytes) {
    return std::ranges::min_element(all, {}, [&](const RankMemory& each) { return each.available.*bytes; }) -
           all.begin();
  };
  const int64_t on_gpu = tightest(&AvailableMemory::gpu_bytes),
                on_host = tightest(&AvailableMemory::host_bytes);
  JobMemory shared{.available = {all[on_gpu].available.gpu_bytes, all[on_host].available.host_bytes},
                   .node_ranks = mine.node_ranks,
                   .backend = mine.backend};
  for (const RankMemory& each : all) {
    shared.sizes = {std::min(shared.sizes.gpu_bytes, each.sizes.gpu_bytes),
                    std::min(shared.sizes.host_bytes, each.sizes.host_bytes)};
    shared.node_ranks = std::gcd(shared.node_ranks, each.node_ranks);
    shared.backend.has_flash &= each.backend.has_flash;
    shared.backend.product_bytes = std::max(shared.backend.product_bytes, each.backend.product_bytes);
    shared.backend.has_grouped_gemm = shared.backend.has_grouped_gemm || each.backend.has_grouped_gemm;
  }
  shared.gpu_text = job.broadcast(gpu_text, static_cast<int>(on_gpu));
  shared.host_text = job.broadcast(host_text, static_cast<int>(on_host));
  shared.host_limit_is_ulimit = all[on_host].is_ulimit;
  return shared;
}

}  // namespace strain
