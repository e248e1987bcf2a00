#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/formats/safetensors.h"

namespace strain {

// Reads the tensors of one file, or of a model's folder. The constructor reads only headers. Values are read
// in ranges, so a rank can read just its own shard.
class TensorReader {
 public:
  explicit TensorReader(const std::filesystem::path& file_or_folder);

  // Reads tensors that are open already, under their keys in `tensors`.
  TensorReader(std::filesystem::path path, StoredTensors tensors);

  // Returns the file that errors should name.
  const std::filesystem::path& path() const { return path_; }

  const std::map<std::string, std::vector<int64_t>>& shapes() const { return shapes_; }
  const StoredTensors& tensors() const { return tensors_; }

  // Reads elements from `first` on, and widens fp16 and bf16 to float. It is thread-safe.
  void read(const std::string& name, int64_t first, std::span<float> values) const;

 private:
  void add_file(const std::filesystem::path& file);

  std::filesystem::path path_;
  StoredTensors tensors_;
  std::map<std::string, std::vector<int64_t>> shapes_;
};

}  // namespace strain
