#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "trainer/io/decompressor.h"
#include "trainer/io/input_file.h"
#include "trainer/io/text_decoder.h"

namespace strain {

// A position in a text. Both numbers start at 1, and columns count characters rather than bytes.
struct TextPlace {
  int64_t line = 1;
  int64_t column = 1;
};

// A cursor over a text file of any size. The file is UTF-8, or UTF-16 with a byte-order mark; the cursor
// always shows valid UTF-8 without that mark. Invalid bytes cause an error only when the cursor reaches them.
class TextReader {
 public:
  enum class Compression { kRefuse, kUnpack };

  TextReader(const std::filesystem::path& file, std::string_view role,
             Compression compression = Compression::kRefuse);

  // Reads a piece of text that an earlier reader took from the file, starting at `start`.
  TextReader(std::string piece, TextPlace start, std::string name, std::string_view role);

  const std::string& name() const { return name_; }
  const std::string& role() const { return role_; }

  bool at_end() { return next_ == text_.size() && !refill(); }

  // Call these two only after at_end() has returned false.
  char peek() const { return text_[next_]; }
  void advance() {
    const char byte = text_[next_++];
    if (byte == '\r' || byte == '\n') {
      place_.line += byte == '\r' || previous_ != '\r' ? 1 : 0;
      place_.column = 1;
    } else if ((byte & 0xC0) != 0x80) {
      ++place_.column;
    }
    previous_ = byte;
  }

  // Returns the text from the cursor on. It has at least `count` bytes, unless the valid text ends before
  // that. The view stays valid until the next call of anything but skip().
  std::string_view ahead(size_t count);

  // Moves past bytes that ahead() has returned.
  void skip(size_t count);

  // Moves past `wanted` if it comes next, and returns whether it did.
  bool take(char wanted) {
    if (at_end() || peek() != wanted) return false;
    advance();
    return true;
  }

  // Moves past LF, CR LF or CR if one comes next, and returns whether it did.
  bool take_line_break();

  // Files that were joined with cat can have a byte-order mark in the middle too.
  void skip_byte_order_mark();

  // Moves towards the next line break, `stop` or `other_stop`, and returns the bytes that it passed. It may
  // stop early at the end of its buffer, but returns no bytes only at a stop or at the end of the file. The
  // view stays valid until the next call.
  std::string_view take_run(char stop = '\n', char other_stop = '\n');

  TextPlace place() const { return place_; }
  int64_t line() const { return place_.line; }
  int64_t column() const { return place_.column; }

 private:
  bool refill();
  bool decode_more();
  std::string read_chunk();
  void append_decoded(std::string_view chunk);

  std::string name_;
  std::string role_;
  std::optional<InputFile> file_;
  std::unique_ptr<Decompressor> decompressor_;
  TextDecoder decoder_;
  bool has_more_ = false;  // whether the file may have more text after text_
  std::string fault_;      // what is wrong with the bytes after text_, reported when the cursor gets there
  std::string text_;
  size_t next_ = 0;
  char previous_ = 0;
  TextPlace place_;
};

}  // namespace strain
