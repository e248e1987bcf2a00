#pragma once

#include <memory>
#include <string>
#include <string_view>

struct UConverter;

namespace strain {

// Turns a stream of bytes into valid UTF-8, with ICU. The stream is UTF-8 unless it starts with the
// byte-order mark of another encoding. The mark is dropped. Files and standard input both go through this
// class.
class TextDecoder {
 public:
  // Appends to `text` every character that `bytes` completes. At an invalid byte it stops and sets fault(),
  // after which it must not be called again.
  void decode(std::string_view bytes, bool is_last, std::string& text);

  // Returns the end of a sentence about the input, such as "is not valid UTF-16 text", or "" if all is well.
  const std::string& fault() const { return fault_; }

 private:
  struct CloseConverter {
    void operator()(UConverter* converter) const;
  };
  using Converter = std::unique_ptr<UConverter, CloseConverter>;

  std::string start_;  // the first bytes, until there are enough to hold any byte-order mark
  Converter from_, to_utf8_;
  std::string fault_;
};

// Returns the fault of a text that holds `byte` where UTF-8 text cannot.
std::string invalid_byte_fault(char byte);

}  // namespace strain
