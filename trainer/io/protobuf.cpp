#include "trainer/io/protobuf.h"

#include <bit>

#include "runtime/error.h"

namespace strain::protobuf {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

std::string tag(uint64_t number, WireType type) { return varint(number << 3 | type); }

}  // namespace

bool Reader::next() {
  if (rest_.empty()) return false;
  const uint64_t key = take_varint();
  field_ = {.number = key >> 3};
  switch (key & 7) {
    case kVarint:
      field_.integer = take_varint();
      break;
    case kFixed64:
      field_.bytes = take(8);
      break;
    case kSized:
      field_.bytes = take(take_varint());
      break;
    case kFixed32:
      field_.bytes = take(4);
      break;
    default:
      require(false);
  }
  return true;
}

bool Reader::skip_to(uint64_t number) {
  while (next()) {
    if (field_.number == number) return true;
  }
  return false;
}

void Reader::require(bool is_valid) const {
  if (!is_valid) throw Error("{}", error_message_);
}

std::string_view Reader::take(uint64_t count) {
  require(count <= rest_.size());
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t Reader::take_varint() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    require(shift < 64);
    const auto byte = static_cast<uint8_t>(take(1).front());
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
}

std::string integer_field(uint64_t number, uint64_t value) { return tag(number, kVarint) + varint(value); }

std::string float_field(uint64_t number, float value) {
  return tag(number, kFixed32) + little_endian(std::bit_cast<uint32_t>(value), sizeof value);
}

std::string double_field(uint64_t number, double value) {
  return tag(number, kFixed64) + little_endian(std::bit_cast<uint64_t>(value), sizeof value);
}

std::string bytes_field(uint64_t number, std::string_view bytes) {
  return (tag(number, kSized) + varint(bytes.size())).append(bytes);
}

std::string little_endian(uint64_t value, size_t bytes) {
  std::string text;
  for (size_t index = 0; index < bytes; ++index) text += static_cast<char>(value >> (8 * index));
  return text;
}

}  // namespace strain::protobuf
