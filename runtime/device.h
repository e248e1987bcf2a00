#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "runtime/stream.h"

namespace strain {

class Job;

// A Device is what a rank computes on: one GPU, or its share of the host's cores.
class Device {
 public:
  virtual ~Device() = default;

  // Returns the ordinal among the GPUs that this process sees, or nothing for the CPU.
  virtual std::optional<int> cuda_ordinal() const = 0;

  bool is_gpu() const { return cuda_ordinal().has_value(); }

  // Returns text for messages, such as "cpu" or "NVIDIA A100 at 0000:07:00.0".
  virtual std::string description() const = 0;

  // Returns the unique id of this GPU or MIG instance. It is empty for the CPU.
  virtual std::string uuid() const = 0;

  // Returns the GPU memory that can still be allocated, or nothing for the CPU.
  virtual std::optional<int64_t> free_bytes() const { return std::nullopt; }

  // Returns the GPU memory that all processes together use, or nothing for the CPU.
  virtual std::optional<int64_t> used_bytes() const { return std::nullopt; }

  // Returns the stream that LibTorch's operators run on. That is CUDA's default stream, or for the CPU the
  // calling thread itself.
  virtual Stream& compute() = 0;

  // Creates a stream that runs concurrently with compute(). It is a CudaStream on a GPU, and a HostStream on
  // the CPU.
  virtual std::unique_ptr<Stream> make_stream() = 0;

  // Returns uninitialised, page-aligned host memory that this device's streams can copy to and from
  // asynchronously.
  virtual std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) = 0;
};

std::unique_ptr<Device> open_host_device();

struct DeviceChoice {
  bool use_cpu = false;
  int gpu_index = 0;  // among the visible GPUs, modulo their number; STRAIN_GPU overrides it
};

// The ranks tell each other which GPUs they see, and each takes a different one wherever that is possible.
// Every rank must call it, outside Job::together. It opens no GPU.
DeviceChoice choose_device(Job& job, bool use_cpu);

// Opens the chosen GPU and makes it current on the calling thread. It opens the CPU if that was chosen or the
// job has no GPU, and throws if GPUs were granted but cannot be used. It involves no other rank.
std::unique_ptr<Device> open_device(const DeviceChoice& choice);

}  // namespace strain
