#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

namespace strain {

// Throws the error for a damaged file from torch.save.
[[noreturn]] void refuse_torch_file(const InputFile& file, std::string_view cause);

// A cursor over a byte range of such a file. Reading past the range or the file throws an error that names
// `part`.
class ByteReader {
 public:
  ByteReader(const InputFile& file, int64_t offset_bytes, int64_t size_bytes, const char* part);

  const InputFile& file() const { return file_; }
  int64_t offset_bytes() const { return offset_; }
  bool at_end() const { return offset_ == end_; }

  std::string text(int64_t bytes);
  std::string line();  // without its line feed
  void skip(int64_t bytes);

  // Reads a little-endian integer. It is unsigned unless it has 8 bytes.
  int64_t number(int bytes);

 private:
  void check_room(int64_t bytes) const;
  char next();

  const InputFile& file_;
  const char* part_;
  int64_t offset_;
  int64_t end_;
  std::string buffer_;
  int64_t buffer_offset_ = 0;
};

}  // namespace strain
