#include "runtime/abilities.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/error.h"

namespace strain {

std::vector<std::string> usable_gpus() { return {}; }

std::unique_ptr<Device> open_cuda_device(int, bool required) {
  if (required) throw Error("this strain was built without CUDA.");
  return nullptr;
}

bool supports(const Device&, DType) { return true; }

int compute_capability(const Device&) { return 0; }

std::map<std::string, std::string> software_versions(const Device&) { return {}; }

}  // namespace strain
