#include "runtime/cuda/cuda_device.h"

#include <nccl.h>

#include <algorithm>
#include <array>

#include "runtime/abilities.h"
#include "runtime/cuda/architectures.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/host/pages.h"
#include "runtime/launcher.h"

namespace strain {
namespace {

// Returns 1000 * major + 10 * minor, or 0 if no driver is installed.
int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

// Returns the compute capability, such as 86 for 8.6.
int capability_of(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU");
  return 10 * properties.major + properties.minor;
}

std::string uuid_of(const cudaDeviceProp& properties) {
  std::string uuid;
  for (const char byte : properties.uuid.bytes)
    uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return uuid;
}

struct MemoryBytes {
  int64_t free;
  int64_t used;
};

MemoryBytes memory_now() {
  size_t free = 0, total = 0;
  check_cuda(cudaMemGetInfo(&free, &total), "find the GPU's free memory");
  return {static_cast<int64_t>(free), static_cast<int64_t>(total - free)};
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal) : ordinal_(ordinal), compute_(default_cuda_stream(ordinal)) {
    // This also creates the context, so it fails on a GPU that is broken or that another process holds
    // exclusively.
    check_cuda(cudaSetDevice(ordinal), fmt::format("open GPU {}", ordinal));
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU");
    std::array<char, 32> address{};
    check_cuda(cudaDeviceGetPCIBusId(address.data(), address.size(), ordinal), "locate the GPU");
    description_ = fmt::format("{} at {}", properties.name, address.data());
    require_code_for(description_, capability_of(ordinal), STRAIN_LIBTORCH_ARCHITECTURES,
                     STRAIN_OWN_ARCHITECTURES);
    uuid_ = uuid_of(properties);
  }

  std::optional<int> cuda_ordinal() const override { return ordinal_; }
  std::string description() const override { return description_; }
  std::string uuid() const override { return uuid_; }
  Stream& compute() override { return *compute_; }
  std::unique_ptr<Stream> make_stream() override { return make_cuda_stream(ordinal_); }

  std::optional<int64_t> free_bytes() const override { return memory_now().free; }
  std::optional<int64_t> used_bytes() const override { return memory_now().used; }

  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override {
    const auto pages = allocate_pages(bytes);
    if (!pages) return nullptr;
    check_cuda(cudaHostRegister(pages.get(), bytes, cudaHostRegisterPortable),
               fmt::format("pin {} MiB of host memory", bytes >> 20));
    return {pages.get(), [pages](std::byte* start) { cudaHostUnregister(start); }};
  }

 private:
  int ordinal_;
  std::unique_ptr<CudaStream> compute_;
  std::string description_;
  std::string uuid_;
};

}  // namespace

std::vector<std::string> usable_gpus() {
  int first = 0, count = 1;
  const auto address = assigned_gpu();
  const cudaError_t status =
      address ? cudaDeviceGetByPCIBusId(&first, address->c_str()) : cudaGetDeviceCount(&count);
  if (status != cudaSuccess) return {};
  std::vector<std::string> uuids;
  for (int ordinal = first; ordinal < first + count; ++ordinal) {
    cudaDeviceProp properties{};
    if (cudaGetDeviceProperties(&properties, ordinal) != cudaSuccess) return {};
    uuids.push_back(uuid_of(properties));
  }
  return uuids;
}

std::unique_ptr<Device> open_cuda_device(int index, bool required) {
  const int driver = driver_version();
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  const bool absent = driver == 0 || status == cudaErrorNoDevice || status == cudaErrorStubLibrary;
  if (absent && !required) return nullptr;
  if (driver == 0) throw Error("this host has no NVIDIA driver.");
  if (status == cudaErrorInsufficientDriver) {
    throw Error(
        "the NVIDIA driver serves CUDA {0}, and this strain was built for CUDA {1}. Update the driver, or "
        "build strain with the nvcc and the LibTorch of CUDA {2}, named by -DLibTorch_ROOT.",
        version_text(driver), version_text(CUDART_VERSION), std::max(driver / 1000, 12));
  }
  check_cuda(status, "list the GPUs");

  int ordinal = index % count;
  if (const auto address = assigned_gpu()) {
    check_cuda(cudaDeviceGetByPCIBusId(&ordinal, address->c_str()),
               fmt::format("find STRAIN_GPU={} among the {} visible GPUs", *address, count));
  }
  return std::make_unique<CudaDevice>(ordinal);
}

bool supports(const Device& device, DType precision) {
  const auto ordinal = device.cuda_ordinal();
  return !ordinal || precision != DType::kBf16 || capability_of(*ordinal) >= 80;
}

int compute_capability(const Device& device) {
  const auto ordinal = device.cuda_ordinal();
  return ordinal ? capability_of(*ordinal) : 0;
}

std::map<std::string, std::string> software_versions(const Device& device) {
  if (!device.is_gpu()) return {};
  int nccl = 0;
  ncclGetVersion(&nccl);
  return {{"cuda", version_text(CUDART_VERSION)},
          {"cuda_driver", version_text(driver_version())},
          {"nccl", fmt::format("{}.{}.{}", nccl / 10000, nccl / 100 % 100, nccl % 100)}};
}

}  // namespace strain
