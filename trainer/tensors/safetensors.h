// A model's weights on disk. They are written as safetensors, and read from that or from torch's own files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/dtype.h"
#include "trainer/io/output_file.h"
#include "trainer/tensors/stored_tensor.h"

namespace strain {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";
constexpr const char* kTorchWeightsFile = "pytorch_model.bin";
constexpr const char* kTorchWeightsIndexFile = "pytorch_model.bin.index.json";

// Whether the folder has one of those four. They are preferred in that order.
bool has_weights(const std::filesystem::path& folder);

// The files that a sharded model's index names, once each. All are in the index's own folder.
std::vector<std::string> shard_names(const std::filesystem::path& index);

// The text of an index, from each tensor's file and the bytes of all their values.
std::string weights_index(const std::map<std::string, std::string>& files, int64_t total_bytes);

StoredTensors read_safetensors(const std::filesystem::path& file);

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

struct TensorShape {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype = "F32";
};

// The name in safetensors of fp32, bf16 or fp16.
const char* stored_name(DType dtype);

// All that comes before the values, which follow in the order of `tensors` with no gaps.
std::string safetensors_header(const std::vector<TensorShape>& tensors);

// Streams tensors to a safetensors file, which appears under its name only once it is whole.
class TensorWriter {
 public:
  TensorWriter(const std::filesystem::path& file, const std::vector<TensorShape>& tensors);

  // The next values, in the order of `tensors`, in pieces of any size. Each is rounded to its tensor's dtype,
  // to nearest even. A finite value that would become infinite is an error.
  void append(std::span<const float> values);

  // The next values of the current tensor, already in its dtype.
  void append_stored(std::span<const std::byte> bytes);

  void commit();

 private:
  template <class Half>
  void append_rounded(std::span<const float> values);
  void advance(int64_t numel);

  OutputFile file_;
  std::vector<TensorShape> tensors_;
  size_t current_ = 0;
  int64_t written_numel_ = 0;  // of the current tensor
  int64_t missing_numel_ = 0;  // of all
};

}  // namespace strain
