#pragma once

#include <filesystem>

#include "trainer/formats/joined_tensor.h"

namespace strain {

struct ZeroCheckpoint {
  std::string kind;                   // "a ZeRO-3 checkpoint of 8 ranks"
  std::vector<JoinedTensor> tensors;  // a tied weight is there under each of its names
  std::vector<std::string> notes;     // on what the checkpoint lacks
};

// Finds where DeepSpeed put each element of the model in one step's folder, and reads none. A trained weight
// comes from the optimizer's fp32 copy; a frozen one or a buffer from the model file.
ZeroCheckpoint read_zero_checkpoint(const std::filesystem::path& folder);

}  // namespace strain
