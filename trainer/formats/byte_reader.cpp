#include "trainer/formats/byte_reader.h"

#include <algorithm>

#include "runtime/error.h"

namespace strain {

void refuse_torch_file(const InputFile& file, std::string_view cause) {
  throw Error("{}: the PyTorch file is damaged or incomplete: {}. Download or copy it again.",
              file.path().string(), cause);
}

ByteReader::ByteReader(const InputFile& file, int64_t offset_bytes, int64_t size_bytes, const char* part)
    : file_(file), part_(part), offset_(offset_bytes), end_(file.size_bytes()) {
  check_room(size_bytes);
  end_ = offset_ + size_bytes;
}

std::string ByteReader::text(int64_t bytes) {
  check_room(bytes);
  std::string result(bytes, '\0');
  for (char& byte : result) byte = next();
  return result;
}

std::string ByteReader::line() {
  std::string result;
  for (char byte = next(); byte != '\n'; byte = next()) result += byte;
  return result;
}

void ByteReader::skip(int64_t bytes) {
  check_room(bytes);
  offset_ += bytes;
}

int64_t ByteReader::number(int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) value |= uint64_t{static_cast<unsigned char>(next())} << (8 * i);
  return static_cast<int64_t>(value);
}

void ByteReader::check_room(int64_t bytes) const {
  if (offset_ < 0 || bytes < 0 || bytes > end_ - offset_) {
    refuse_torch_file(file_, fmt::format("{} is cut short", part_));
  }
}

char ByteReader::next() {
  if (offset_ - buffer_offset_ >= std::ssize(buffer_)) {
    check_room(1);
    buffer_.resize(std::min<int64_t>(end_ - offset_, 1 << 16));
    file_.read_at(buffer_offset_ = offset_, std::as_writable_bytes(std::span(buffer_)));
  }
  return buffer_[offset_++ - buffer_offset_];
}

}  // namespace strain
