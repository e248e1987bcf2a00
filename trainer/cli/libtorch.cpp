#include "trainer/cli/libtorch.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <thread>

#include "trainer/kernels/cpu/processor.h"

namespace strain {
namespace {

// OMP_NUM_THREADS, which the plugin sets, or else this rank's cores. Ranks that nobody bound share the
// node's.
int thread_count(const Identity& self) {
  const int by_libtorch = at::get_num_threads();
  cpu_set_t allowed;
  if (std::getenv("OMP_NUM_THREADS") != nullptr || sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return by_libtorch;
  }
  const bool bound = CPU_COUNT(&allowed) < static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(bound ? CPU_COUNT(&allowed) : by_libtorch / self.local_size, 1, by_libtorch);
}

// Every step allocates the same activations. Left alone, glibc would return them to the kernel each time and
// take a page fault for every page of them again.
void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
}

}  // namespace

std::unique_ptr<Device> start_computing(const Job& job, bool use_cpu, bool tf32) {
  std::unique_ptr<Device> device = open_device(job, use_cpu);
  const int threads = thread_count(job.self());
  at::set_num_threads(threads);
  cpu::set_thread_count(threads);
  if (device->cuda_ordinal()) {
    at::globalContext().setAllowTF32CuBLAS(tf32);
    // cuDNN's attention makes a plan for each new pair of lengths, and nearly every batch has one.
    at::globalContext().setSDPUseCuDNN(false);
  } else {
    keep_freed_memory();
  }
  return device;
}

}  // namespace strain
