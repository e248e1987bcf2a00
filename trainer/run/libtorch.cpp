#include "trainer/run/libtorch.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <fmt/ranges.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "posix/environment.h"
#include "runtime/abilities.h"
#include "runtime/error.h"
#include "runtime/host_warnings.h"
#include "trainer/kernels/cpu/processor.h"
#include "trainer/kernels/switches.h"
#include "trainer/ops/private_operators.h"
#include "trainer/ops/tensor_heap.h"
#include "trainer/report/console.h"
#include "trainer/selftest/kernel_check.h"

namespace strain {
namespace {

// Returns OMP_NUM_THREADS, which the plugin sets, or else the number of this rank's cores. Ranks that are not
// bound to cores divide the node's among them.
int thread_count(const Identity& self) {
  const int by_libtorch = at::get_num_threads();
  cpu_set_t allowed;
  if (std::getenv("OMP_NUM_THREADS") != nullptr || sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return by_libtorch;
  }
  const bool bound = CPU_COUNT(&allowed) < static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(bound ? CPU_COUNT(&allowed) : by_libtorch / self.local_size, 1, by_libtorch);
}

// The library registers its operators as it loads. Linking it instead would cost every run on the CPU 300 MiB
// and a third of a second.
void load_cuda_operators() {
  if (dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_GLOBAL) != nullptr) return;
  throw Error("cannot load LibTorch's CUDA operators: {}. Use a LibTorch built with CUDA, or give --use_cpu.",
              dlerror());
}

void switch_off_named_kernels() {
  std::istringstream list(environment_variable("STRAIN_PLAIN_KERNELS"));
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    if (name != "all" && std::ranges::count(kKernelNames, name) == 0) {
      throw Error("STRAIN_PLAIN_KERNELS: there is no kernel \"{}\". Give \"all\", or some of {}.", name,
                  fmt::join(kKernelNames, ","));
    }
    for (size_t i = 0; i < kKernelNames.size(); ++i) {
      if (name == "all" || name == kKernelNames[i]) set_fused(static_cast<Kernel>(i), false);
    }
  }
}

std::unique_ptr<Device> start_computing(const Job& job, const DeviceChoice& choice, DType precision,
                                        bool tf32) {
  switch_off_named_kernels();
  std::unique_ptr<Device> device = open_device(choice);
  if (!supports(*device, precision)) {
    throw Error(
        "the {} has no bf16, which needs compute capability 8.0. Leave out --bf16 and the configuration's "
        "\"bf16\" to use fp32, or train with --fp16.",
        device->description());
  }
  if (device->is_gpu()) load_cuda_operators();
  const int threads = thread_count(job.self());
  at::set_num_threads(threads);
  cpu::set_thread_count(threads);
  if (device->is_gpu()) {
    at::globalContext().setAllowTF32CuBLAS(tf32);
    ops::allow_flash_attention(supports(*device, DType::kBf16));
    const int major = compute_capability(*device) / 10;
    ops::allow_grouped_gemm(major == 9 || major == 10);
    // cuDNN's attention makes a plan for each new pair of lengths, and nearly every batch has one.
    at::globalContext().setSDPUseCuDNN(false);
  } else {
    use_tensor_heap();
  }
  return device;
}

}  // namespace

void set_libtorch_defaults() {
  // oneDNN compiles code for each shape of matrix product and keeps 1024 of them, 700 MiB in all. A batch
  // needs fewer than 64, and the next one has other shapes.
  for (const char* cache : {"ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"})
    setenv(cache, "64", /*overwrite=*/0);
}

// cuBLAS needs no setting: all GEMMs run on one stream, for which ATen gives it a workspace of its own.
void require_determinism() {
  // Attention's dQ and index_add_ then add in a fixed order, and an operator that cannot do so throws.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  // That mode would also fill every new tensor with NaN, but nothing here reads memory before writing it.
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  // NCCL's rings and trees add in a fixed order. A switch that sums for the GPUs does not promise one.
  for (const char* in_switch : {"NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE"})
    setenv(in_switch, "0", /*overwrite=*/1);
}

std::unique_ptr<Device> open_unchecked_device(Job& job, bool use_cpu, DType precision, bool tf32) {
  const DeviceChoice choice = choose_device(job, use_cpu);
  return job.make_together([&] { return start_computing(job, choice, precision, tf32); });
}

std::unique_ptr<Device> open_compute_device(Job& job, bool use_cpu, DType precision, bool tf32) {
  std::unique_ptr<Device> device = open_unchecked_device(job, use_cpu, precision, tf32);
  const std::vector<std::string> warnings = job.make_together([&] {
    return device->is_gpu() ? selftest::verify_kernels(*device, precision) : std::vector<std::string>();
  });
  Console(job).notes(gather_warnings(job, warnings));
  return device;
}

std::string describe_ranks(const Device& device, const Communicator& communicator) {
  const std::string where =
      fmt::format("{} on {}", communicator.size(), device.is_gpu() ? device.description() : "the CPU");
  return communicator.size() == 1 && !device.is_gpu()
             ? where
             : fmt::format("{}, connected by {}", where, communicator.backend());
}

}  // namespace strain
