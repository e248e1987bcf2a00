#pragma once

#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/formats/tensor_writer.h"

namespace strain::test {

using Floats = std::vector<float>;

// Runs oracle.py, and returns what it prints.
inline std::string tensor_oracle(const Command& arguments) {
  return run_ok(Command{python(), source_dir() / "tests/unit/formats/oracle.py"} + arguments).out;
}

inline Floats read(const TensorReader& reader, const std::string& name, int64_t first, size_t count) {
  Floats values(count);
  reader.read(name, first, values);
  return values;
}

inline std::string stored(const StoredTensor& tensor, int64_t first, int64_t count) {
  std::string bytes(count * dtype_bytes(tensor.dtype), '\0');
  tensor.read_stored(first, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

inline std::string stored(const StoredTensor& tensor) { return stored(tensor, 0, tensor.numel); }

}  // namespace strain::test
