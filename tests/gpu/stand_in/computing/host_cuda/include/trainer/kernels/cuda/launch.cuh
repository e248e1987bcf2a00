// Replaces strain's header of the same name, whose <<<...>>> only nvcc can read. It registers each kernel
// that a .cu file launches, so that the stand-in can run it when nvcc's build of that file launches it.
#pragma once

#include <tuple>
#include <typeinfo>

#include "tests/gpu/stand_in/computing/host_cuda/grid.h"

namespace stand_in {

// Copies the arguments, as a launch does.
template <class... Parameters>
KernelThread bind_arguments(void (*kernel)(Parameters...), void** arguments) {
  return [kernel, values = std::tuple<Parameters...>{*static_cast<Parameters*>(*arguments++)...}] {
    std::apply(kernel, values);
  };
}

template <auto kernel>
struct Listed {
  static KernelThread bind(void** arguments) { return bind_arguments(kernel, arguments); }

  static inline const HostKernel entry =
      host_kernels().emplace_back(HostKernel{typeid(Listed*).name(), bind});
};

}  // namespace stand_in

namespace strain::cuda {

// Only a test that links the host's build of the kernels gets here. The kernel has run when this returns.
template <auto kernel, class... Arguments>
cudaError_t launch(unsigned blocks, unsigned threads, cudaStream_t, Arguments... arguments) {
  static_cast<void>(&stand_in::Listed<kernel>::entry);
  stand_in::run_grid(
      blocks, threads, [&] { kernel(arguments...); }, /*seed=*/blocks);
  return cudaSuccess;
}

}  // namespace strain::cuda
