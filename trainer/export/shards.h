#pragma once

#include <filesystem>

#include "runtime/dtype.h"
#include "trainer/formats/joined_tensor.h"

namespace strain {

// What the values will take. Floating-point tensors become `dtype`; others, such as masks, keep their own.
int64_t exported_bytes(std::span<const JoinedTensor> tensors, DType dtype);

// Streams them to model.safetensors or, as transformers would above that size, to shards and their index.
// Returns the files' names; the last is the one that a reader opens.
std::vector<std::string> write_weights(std::span<const JoinedTensor> tensors, DType dtype,
                                       int64_t max_shard_bytes, const std::filesystem::path& folder);

}  // namespace strain
