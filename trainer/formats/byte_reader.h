#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

namespace strain {

// The error for a file that should be what torch.save wrote.
[[noreturn]] void refuse_torch_file(const InputFile& file, std::string_view cause);

// A cursor over a stretch of such a file. Reading past the stretch or the file is an error that names `part`.
class ByteReader {
 public:
  ByteReader(const InputFile& file, int64_t offset_bytes, int64_t size_bytes, const char* part);

  const InputFile& file() const { return file_; }
  int64_t offset_bytes() const { return offset_; }
  bool at_end() const { return offset_ == end_; }

  std::string text(int64_t bytes);
  std::string line();  // without its line feed
  void skip(int64_t bytes);

  // Little-endian. Only one of 8 bytes can be negative.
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
