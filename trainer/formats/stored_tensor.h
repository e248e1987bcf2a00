// A tensor as it lies in a file, whatever the file's format.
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

// Element types go by their names in safetensors: "F32", "BF16", "I64". 0 for one that is unknown.
int64_t stored_bytes(std::string_view dtype);

// Whether it is fp32, bf16 or fp16.
bool widens_to_float(std::string_view dtype);

// None where an extent is negative, or the tensor could fit no file.
std::optional<int64_t> checked_numel(std::span<const int64_t> shape);

struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  int64_t numel = 0;
  int64_t offset_bytes = 0;      // of the first element
  std::vector<int64_t> strides;  // in elements; empty where they lie in row-major order with no gaps

  // Elements from `first` on, in row-major order, widened from fp16 or bf16. Thread-safe.
  void read(int64_t first, std::span<float> values) const;

  // The same elements as they are stored.
  void read_stored(int64_t first, std::span<std::byte> bytes) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

}  // namespace strain
