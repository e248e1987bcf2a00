#include "runtime/device.h"

#include <iterator>
#include <sstream>

#include "fabric/gpu_matching.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/error.h"
#include "runtime/job.h"
#include "runtime/launcher.h"

namespace strain {

DeviceChoice choose_device(Job& job, bool use_cpu) {
  const Identity& self = job.self();
  if (self.size == 1) return {use_cpu};

  // Starting the driver can take a long time, so it runs inside together().
  std::string mine;
  job.together([&] {
    if (use_cpu) return;
    for (const std::string& uuid : usable_gpus()) mine += uuid + " ";
  });
  // UUIDs are unique across the cluster, so there is no need to group the ranks by node.
  GpuMatching::Views views;
  for (const std::string& theirs : job.exchange(mine)) {
    std::istringstream uuids(theirs);
    views.emplace_back(std::istream_iterator<std::string>(uuids), std::istream_iterator<std::string>());
  }
  // If no GPU is left for this rank, it opens another rank's. connect() then refuses that and names both
  // ranks.
  return {use_cpu, GpuMatching::of(views)[self.rank].value_or(self.local_rank)};
}

std::unique_ptr<Device> open_device(const DeviceChoice& choice) {
  if (choice.use_cpu) return open_host_device();
  const auto grant = gpu_grant();
  try {
    if (auto gpu = open_cuda_device(choice.gpu_index, grant.has_value())) return gpu;
  } catch (const Error& failure) {
    throw Error("{}, but {} Pass --use_cpu to run on the CPU instead.",
                grant ? fmt::format("this job was given GPUs ({} is set)", *grant) : "this host has GPUs",
                failure.what());
  }
  return open_host_device();
}

}  // namespace strain
