#include "trainer/memory/job_memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/memory/gpu_reserve.h"
#include "trainer/memory/host_memory.h"

namespace strain {
namespace {

struct RankMemory {
  AvailableMemory available;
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
                   .backend = mine.backend};
  for (const RankMemory& each : all) {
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
