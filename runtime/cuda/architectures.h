#pragma once

#include <string>

namespace strain {

// Throws unless both LibTorch and strain's own kernels have code for a GPU of `capability` (86 for 8.6). The
// lists are written as in CMAKE_CUDA_ARCHITECTURES, but with spaces: "80-real 90". An empty list, or a word
// such as "native", covers every GPU.
void require_code_for(const std::string& gpu, int capability, const std::string& libtorch_architectures,
                      const std::string& own_architectures);

}  // namespace strain
