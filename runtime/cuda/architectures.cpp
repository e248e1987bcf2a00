#include "runtime/cuda/architectures.h"

#include <charconv>
#include <sstream>

#include "runtime/error.h"

namespace strain {
namespace {

// Machine code ("-real") runs on later GPUs of its own generation, and PTX runs on all later GPUs.
bool covers(const std::string& architectures, int capability) {
  std::istringstream words(architectures);
  for (std::string word; words >> word;) {
    int built = 0;
    std::from_chars(word.data(), word.data() + word.size(), built);
    if (built <= capability && (!word.ends_with("-real") || built / 10 == capability / 10)) return true;
  }
  return architectures.empty();
}

}  // namespace

void require_code_for(const std::string& gpu, int capability, const std::string& libtorch_architectures,
                      const std::string& own_architectures) {
  if (!covers(libtorch_architectures, capability)) {
    throw Error(
        "LibTorch has no code for the {} (sm_{}), only for {}. Build strain with {}, named by "
        "-DLibTorch_ROOT.",
        gpu, capability, libtorch_architectures,
        capability < 75 ? "the LibTorch of CUDA 12.6" : "the LibTorch of a later CUDA");
  }
  if (!covers(own_architectures, capability)) {
    throw Error(
        "this strain has no code for the {0} (sm_{1}), only for {2}. Build it with "
        "-DCMAKE_CUDA_ARCHITECTURES={1}.",
        gpu, capability, own_architectures);
  }
}

}  // namespace strain
