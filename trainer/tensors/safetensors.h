#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/io/input_file.h"
#include "trainer/io/output_file.h"

namespace strain {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

// The files that a sharded model's index names, once each. All are in the index's own folder.
std::vector<std::string> shard_names(const std::filesystem::path& index);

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
  const std::filesystem::path& path() const { return path_; }

  const std::map<std::string, std::vector<int64_t>>& shapes() const { return shapes_; }

  // Elements from `first` on, widened from fp16 or bf16 where they are stored so. Thread-safe.
  void read(const std::string& name, int64_t first, std::span<float> values) const;

 private:
  struct Location {
    size_t file;
    std::string dtype;
    int64_t offset_bytes;
    int64_t numel;
  };

  void add_file(const std::filesystem::path& path);

  std::filesystem::path path_;
  std::vector<InputFile> files_;
  std::map<std::string, std::vector<int64_t>> shapes_;
  std::map<std::string, Location> locations_;
};

// Streams fp32 tensors to a safetensors file, which appears under its name only once it is whole.
class TensorWriter {
 public:
  TensorWriter(const std::filesystem::path& file, const std::vector<TensorShape>& tensors);

  // The next values, in the order of `tensors`, in pieces of any size.
  void append(std::span<const float> values);

  void commit();

 private:
  OutputFile file_;
  int64_t missing_numel_ = 0;
};

}  // namespace strain
