#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace strain {

inline constexpr std::string_view kByteOrderMark = "\uFEFF";

// Turns a stream of bytes into valid UTF-8. The stream is UTF-16 if it starts with that encoding's
// byte-order mark, and UTF-8 otherwise. Files and standard input both go through this class.
class TextDecoder {
 public:
  // Appends to `text` every character that `bytes` completes. At an invalid byte it stops and sets fault(),
  // after which it must not be called again.
  void decode(std::string_view bytes, bool is_last, std::string& text);

  // Returns the end of a sentence about the input, such as "is not valid UTF-16 text", or "" if all is well.
  const std::string& fault() const { return fault_; }

 private:
  struct CloseConverter {
    void operator()(void* converter) const;
  };

  void copy_utf8(bool is_last, std::string& text);
  void convert_utf16(bool is_last, std::string& text);
  void open_converter();

  std::unique_ptr<void, CloseConverter> converter_;  // iconv's handle; null for UTF-8
  bool knows_encoding_ = false;
  std::string pending_;  // the bytes of a character that is not complete yet
  std::string fault_;
};

// Returns the fault of a text that holds `byte` where UTF-8 text cannot.
std::string invalid_byte_fault(char byte);

}  // namespace strain
