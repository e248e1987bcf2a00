#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/formats/safetensors.h"

namespace strain {

// The tensors of one file, or of a model folder's weights. Only headers are read at first; values are read in
// ranges, so a rank need not touch what is not its own.
class TensorReader {
 public:
  explicit TensorReader(const std::filesystem::path& file_or_folder);

  // What errors should name.
  const std::filesystem::path& path() const { return path_; }

  const std::map<std::string, std::vector<int64_t>>& shapes() const { return shapes_; }
  const StoredTensors& tensors() const { return tensors_; }

  // Elements from `first` on, widened from fp16 or bf16 where they are stored so. Thread-safe.
  void read(const std::string& name, int64_t first, std::span<float> values) const;

 private:
  void add_file(const std::filesystem::path& file);

  std::filesystem::path path_;
  StoredTensors tensors_;
  std::map<std::string, std::vector<int64_t>> shapes_;
};

}  // namespace strain
