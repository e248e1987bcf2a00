#pragma once

#include <filesystem>

#include "runtime/dtype.h"
#include "trainer/formats/joined_tensor.h"

namespace strain {

// Returns the size of the exported values. Floating-point tensors are converted to `dtype`. Others, such as
// masks, keep their type.
int64_t exported_bytes(std::span<const JoinedTensor> tensors, DType dtype);

// Streams the tensors to model.safetensors. Above `max_shard_bytes` it writes several files and an index, as
// transformers does. Returns the files' names, of which the last is the one that a reader opens first.
std::vector<std::string> write_weights(std::span<const JoinedTensor> tensors, DType dtype,
                                       int64_t max_shard_bytes, const std::filesystem::path& folder);

}  // namespace strain
