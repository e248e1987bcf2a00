#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "runtime/stream.h"

namespace strain {

class Job;

// Where a rank computes: one GPU, or its share of the host's cores.
class Device {
 public:
  virtual ~Device() = default;

  // The CUDA ordinal among the GPUs that this process sees; nothing on the host.
  virtual std::optional<int> cuda_ordinal() const = 0;

  bool is_gpu() const { return cuda_ordinal().has_value(); }

  // For people: "cpu", or "NVIDIA A100 at 0000:07:00.0".
  virtual std::string description() const = 0;

  // What tells this GPU, or this MIG instance, from all others; empty on the host.
  virtual std::string uuid() const = 0;

  // What can still be allocated on a GPU; nothing on the host.
  virtual std::optional<int64_t> free_bytes() const { return std::nullopt; }

  // What is in use on a GPU, by any process; nothing on the host.
  virtual std::optional<int64_t> used_bytes() const { return std::nullopt; }

  // The stream of LibTorch's operators: CUDA's default stream, or on the host the calling thread itself.
  virtual Stream& compute() = 0;

  // A stream that runs beside compute(): a CudaStream on a GPU, a HostStream on the host.
  virtual std::unique_ptr<Stream> make_stream() = 0;

  // Uninitialised, page-aligned host memory that this device's streams can copy to and from asynchronously.
  virtual std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) = 0;
};

std::unique_ptr<Device> open_host_device();

struct DeviceChoice {
  bool use_cpu = false;
  int gpu_index = 0;  // among the GPUs in sight, modulo their number; STRAIN_GPU overrides it
};

// The ranks tell each other which GPUs they see, and each takes a different one wherever that is possible.
// Every rank must call it, outside Job::together. It opens no GPU.
DeviceChoice choose_device(Job& job, bool use_cpu);

// The chosen GPU, made current on the calling thread, or the host where the job has none or the CPU was
// chosen. GPUs that were granted and cannot be used are an error. Involves no other rank.
std::unique_ptr<Device> open_device(const DeviceChoice& choice);

}  // namespace strain
