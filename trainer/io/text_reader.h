#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

namespace strain {

// A cursor over a text file of any size, which it presents as valid UTF-8 with no byte-order mark. The file
// may be UTF-8 or UTF-16. Bytes that are neither are an error once the cursor reaches them.
class TextReader {
 public:
  TextReader(const std::filesystem::path& file, std::string_view role);

  const InputFile& file() const { return file_; }

  bool at_end() { return next_ == text_.size() && !refill(); }

  // Only after at_end() has said no.
  char peek() const { return text_[next_]; }
  void advance() {
    const char byte = text_[next_++];
    if (byte == '\r' || byte == '\n') {
      line_ += byte == '\r' || previous_ != '\r' ? 1 : 0;
      column_ = 1;
    } else if ((byte & 0xC0) != 0x80) {
      ++column_;
    }
    previous_ = byte;
  }

  // Where the cursor is, counted from 1. Columns count characters.
  int64_t line() const { return line_; }
  int64_t column() const { return column_; }

 private:
  enum class Encoding { kUtf8, kUtf16Little, kUtf16Big };

  bool refill();
  void decode_utf16();

  InputFile file_;
  Encoding encoding_ = Encoding::kUtf8;
  std::string undecoded_;
  std::string text_;
  size_t next_ = 0;
  char previous_ = 0;
  int64_t line_ = 1;
  int64_t column_ = 1;
};

}  // namespace strain
