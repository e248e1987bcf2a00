#pragma once

#include <filesystem>

#include "trainer/formats/joined_tensor.h"

namespace strain {

struct ZeroCheckpoint {
  std::string kind;                   // a description such as "a ZeRO-3 checkpoint of 8 ranks"
  std::vector<JoinedTensor> tensors;  // a tied weight appears under each of its names
  std::vector<std::string> notes;     // remarks for the user on what the checkpoint lacks
};

// Finds where DeepSpeed stored each element of the model in one step's folder, without reading any values. A
// trained weight comes from the optimizer's fp32 copy. A frozen weight or a buffer comes from the model file.
ZeroCheckpoint read_zero_checkpoint(const std::filesystem::path& folder);

}  // namespace strain
