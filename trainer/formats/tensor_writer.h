#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "trainer/formats/safetensors.h"
#include "trainer/io/output_file.h"

namespace strain {

// Streams tensors to a safetensors file, which appears under its name only once it is complete.
class TensorWriter {
 public:
  TensorWriter(const std::filesystem::path& file, const std::vector<TensorShape>& tensors);

  // Appends values in the order of `tensors`, in pieces of any size. It rounds each value to its tensor's
  // dtype, to nearest even, and throws if a finite value would become infinite.
  void append(std::span<const float> values);

  // Appends values of the current tensor that are already in its dtype.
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
  int64_t missing_numel_ = 0;  // of all tensors together
};

}  // namespace strain
