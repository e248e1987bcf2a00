// Describes a tensor that is stored in a file, independently of the file's format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/io/input_file.h"

namespace strain {

// Returns the size of one element, or 0 for an unknown type. Types have safetensors' names, such as "F32",
// "BF16" and "I64".
int64_t dtype_bytes(std::string_view dtype);

// Returns whether the type is fp32, bf16 or fp16.
bool widens_to_float(std::string_view dtype);

// Returns the number of elements, or nothing if an extent is negative or the tensor is impossibly large.
std::optional<int64_t> checked_numel(std::span<const int64_t> shape);

struct Mxfp4Tensor;
struct QuantizedMatrix;

struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  int64_t numel = 0;
  int64_t offset_bytes = 0;      // the file offset of the first element
  std::vector<int64_t> strides;  // in elements; empty if the tensor is contiguous and row-major
  // If one of these is set, the file holds the tensor in 4 bits, and it is read as fp32.
  std::shared_ptr<const QuantizedMatrix> quantized;
  std::shared_ptr<const Mxfp4Tensor> mxfp4;

  bool is_dequantized() const { return quantized || mxfp4; }

  // Reads elements from `first` on in row-major order, and widens fp16 and bf16 to float. It is thread-safe.
  void read(int64_t first, std::span<float> values) const;

  // Reads the same elements without converting them.
  void read_stored(int64_t first, std::span<std::byte> bytes) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

}  // namespace strain
