// Reads and writes the wire format of protocol buffers, for SentencePiece's models and TensorBoard's events.
// Google's library would clash with the copy inside LibTorch. conda-forge has no protozero, so using that
// would break packaging/install.sh.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace strain::protobuf {

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;  // the contents of a string, a nested message or a floating-point number
};

// Steps through the fields of a message. At a malformed field it throws an Error with `error_message`. Both
// strings must outlive the reader.
class Reader {
 public:
  Reader(std::string_view message, std::string_view error_message)
      : rest_(message), error_message_(error_message) {}

  // Both return false at the end of the message.
  bool next();
  bool skip_to(uint64_t number);

  const Field& field() const { return field_; }
  // Returns a reader for the nested message in the current field.
  Reader inner() const { return {field_.bytes, error_message_}; }
  void require(bool is_valid) const;

 private:
  std::string_view take(uint64_t count);
  uint64_t take_varint();

  std::string_view rest_, error_message_;
  Field field_;
};

// Each of these encodes one field. Concatenating fields gives a message.
std::string integer_field(uint64_t number, uint64_t value);
std::string float_field(uint64_t number, float value);
std::string double_field(uint64_t number, double value);
std::string bytes_field(uint64_t number, std::string_view bytes);

std::string little_endian(uint64_t value, size_t bytes);

}  // namespace strain::protobuf
