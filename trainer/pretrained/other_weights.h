#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "trainer/formats/tensor_reader.h"

namespace strain {

// A checkpoint keeps a wrapper's other weights in this file.
inline constexpr const char* kOtherWeightsFile = "other-weights.safetensors";

// The tensors of a multimodal wrapper that are outside its text model, such as a vision tower's. They go from
// file to file in small pieces, and keep their names, their types and their bits.
class OtherWeights {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;

  OtherWeights() = default;
  explicit OtherWeights(const TensorReader& wrapper_weights);

  bool empty() const { return tensors_.empty(); }
  int64_t bytes() const;

  // Returns the modules that they belong to, such as "vision_tower".
  std::vector<std::string> modules() const;

  // Returns a digest of their shapes and of samples of their values.
  std::string digest() const;

  // The widest types come first, which keeps every tensor aligned in a file.
  std::vector<TensorShape> shapes() const;

  // Passes their values to `sink`, in the order of shapes(). No piece spans two tensors.
  void stream_values(const Sink& sink) const;

  // Passes a whole safetensors file of them to `sink`.
  void stream_file(const Sink& sink) const;

  // Copies them into a file in `folder`, and returns the copy. That file has no name, so nothing can change
  // it, and it is gone when the process ends.
  OtherWeights private_copy(const std::filesystem::path& folder) const;

 private:
  StoredTensors tensors_;
};

}  // namespace strain
