#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "runtime/dtype.h"
#include "trainer/formats/joined_tensor.h"

namespace strain {

// Floating-point tensors are converted to `dtype`. Others, such as masks, keep their type.
struct Conversion {
  DType dtype;
  std::set<std::string> kept;  // more tensors that keep their type
};

// Returns the size of the exported values.
int64_t exported_bytes(std::span<const JoinedTensor> tensors, const Conversion& conversion);

// Changes a tensor's values on their way to the file. `values` are its elements from `first` on.
using TensorUpdate = std::function<void(int64_t first, std::span<float> values)>;

// Each tensor's update, by its name. An update may be large, so it is made only while its tensor is written.
using TensorUpdates = std::map<std::string, std::function<TensorUpdate()>>;

// Streams the tensors to model.safetensors. Above `max_shard_bytes` it writes several files and an index, as
// transformers does. Returns the files' names, of which the last is the one that a reader opens first.
std::vector<std::string> write_weights(std::span<const JoinedTensor> tensors, const Conversion& conversion,
                                       int64_t max_shard_bytes, const std::filesystem::path& folder,
                                       const TensorUpdates& updates = {});

}  // namespace strain
