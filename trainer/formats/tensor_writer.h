#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "trainer/formats/safetensors.h"
#include "trainer/io/output_file.h"

namespace strain {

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
