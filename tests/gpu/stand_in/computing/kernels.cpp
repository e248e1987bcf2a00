// Launches kernels in the stand-in that computes real values.
#include <cxxabi.h>
#include <dlfcn.h>

#include <map>
#include <memory>
#include <mutex>

#include "tests/gpu/stand_in/computing/host_cuda/grid.h"
#include "tests/gpu/stand_in/computing/operator_scope.h"
#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                         std::free);
  return text ? text.get() : name;
}

// nvcc and the host's compiler mangle an anonymous namespace differently, so the demangled names are
// compared.
const HostKernel& find_host_kernel(const char* name) {
  const std::string wanted = demangled(name);
  // Where a template's argument is a plain function, its name comes without its parameters.
  const std::string plain = "&" + wanted.substr(0, wanted.rfind('(')) + ">";
  for (const HostKernel& kernel : host_kernels()) {
    const std::string tag = demangled(kernel.tag);
    if (tag.find(wanted) != std::string::npos || tag.find(plain) != std::string::npos) return kernel;
  }
  give_up("the kernel " + wanted +
          " was not compiled for the host. Launch it through trainer/kernels/cuda/launch.cuh.");
}

struct FoundKernels {
  std::mutex mutex;
  std::map<const char*, const HostKernel*> by_name;
};

const HostKernel& host_kernel(const char* name) {
  auto& found = the<FoundKernels>();
  const std::scoped_lock lock(found.mutex);
  const HostKernel*& kernel = found.by_name[name];
  if (kernel == nullptr) kernel = &find_host_kernel(name);
  return *kernel;
}

}  // namespace

// The code that runs ATen's operators on the CPU is a separate library, so that a shell or a launcher with
// the same LD_PRELOAD does not load LibTorch.
void device::prepare_for_aten() {
  static const void* const twins = dlopen("aten_twins.so", RTLD_NOW);
  if (twins == nullptr) give_up(dlerror());
}

void device::launch_own_kernel(const char* name, dim3 grid, dim3 block, void** arguments,
                               cudaStream_t stream) {
  enqueue(stream,
          [=, thread = host_kernel(name).bind(arguments)] { run_grid(grid, block, thread, chance()); });
}

void device::launch_library_kernel(const char* name, cudaStream_t stream) {
  OperatorScope::note_kernel(name, stream);
}

}  // namespace stand_in
