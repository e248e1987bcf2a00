#include "runtime/device.h"

#include "runtime/cuda/cuda_device.h"
#include "runtime/error.h"
#include "runtime/job.h"
#include "runtime/launcher.h"

namespace strain {

std::unique_ptr<Device> open_device(const Job& job, bool use_cpu) {
  if (use_cpu) return open_host_device();
  const auto grant = gpu_grant();
  try {
    if (auto gpu = open_cuda_device(job.self().local_rank, grant.has_value())) return gpu;
  } catch (const Error& failure) {
    throw Error("{}, but {} Pass --use_cpu to run on the CPU all the same.",
                grant ? fmt::format("this job was given GPUs ({} is set)", *grant) : "this host has GPUs",
                failure.what());
  }
  return open_host_device();
}

}  // namespace strain
