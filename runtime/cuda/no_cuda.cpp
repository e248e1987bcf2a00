#include "runtime/abilities.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/cuda_timer.h"
#include "runtime/error.h"

namespace strain {

std::vector<std::string> usable_gpus() { return {}; }

std::unique_ptr<Device> open_cuda_device(int, bool required) {
  if (required) throw Error("this strain was built without CUDA.");
  return nullptr;
}

std::unique_ptr<ComputeTimer> make_cuda_timer(Stream&) { throw Error("this strain was built without CUDA."); }

bool supports(const Device&, DType) { return true; }

int compute_capability(const Device&) { return 0; }

std::map<std::string, std::string> software_versions(const Device&) { return {}; }

}  // namespace strain
