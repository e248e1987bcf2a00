#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace strain {

struct TensorShape {
  std::string name;
  std::vector<int64_t> shape;
};

// The tensors of one safetensors file, or of a model folder's model.safetensors or its sharded form. Only
// headers are read at first; values are read in ranges, so a rank need not touch what is not its own.
class TensorReader {
 public:
  explicit TensorReader(const std::filesystem::path& file_or_folder);

  // What errors should name.
  const std::filesystem::path& path() const;

  const std::map<std::string, std::vector<int64_t>>& shapes() const;

  // Elements from `first` on, widened from fp16 or bf16 where they are stored so.
  void read(const std::string& name, int64_t first, std::span<float> values) const;
};

// Streams fp32 tensors to a safetensors file, which appears under its name only once it is whole.
class TensorWriter {
 public:
  TensorWriter(const std::filesystem::path& file, const std::vector<TensorShape>& tensors);

  // The next values, in the order of `tensors`, in pieces of any size.
  void append(std::span<const float> values);

  void commit();
};

}  // namespace strain
