#include "trainer/io/text_reader.h"

#include <algorithm>
#include <utility>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr size_t kChunkBytes = 1 << 16;

}  // namespace

TextReader::TextReader(const std::filesystem::path& file, std::string_view role, Compression compression)
    : name_(file), role_(role) {
  std::string head = file_.emplace(file, role).read(kChunkBytes);
  if (compression == Compression::kUnpack) decompressor_ = Decompressor::open(head);
  if (decompressor_) head = read_chunk();
  file_->refuse_foreign_format(head);
  append_decoded(head);
  skip_byte_order_mark();
}

TextReader::TextReader(std::string piece, TextPlace start, std::string name, std::string_view role)
    : name_(std::move(name)), role_(role), text_(std::move(piece)), place_(start) {}

std::string_view TextReader::ahead(size_t count) {
  while (text_.size() - next_ < count && decode_more()) continue;
  return std::string_view(text_).substr(next_);
}

void TextReader::skip(size_t count) {
  const std::string_view bytes = std::string_view(text_).substr(next_, count);
  if (bytes.find('\n') != std::string_view::npos || bytes.find('\r') != std::string_view::npos) {
    for (size_t i = 0; i < count; ++i) advance();
  } else if (count > 0) {
    place_.column += std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
    previous_ = bytes.back();
    next_ += count;
  }
}

bool TextReader::take_line_break() {
  const bool had_return = take('\r');
  return take('\n') || had_return;
}

void TextReader::skip_byte_order_mark() {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (!at_end() && std::string_view(text_).substr(next_).starts_with(kByteOrderMark)) {
    next_ += kByteOrderMark.size();
  }
}

std::string_view TextReader::take_run(char stop, char other_stop) {
  if (at_end()) return {};
  const std::string_view rest = std::string_view(text_).substr(next_);
  size_t count = 0;
  int64_t characters = 0;
  for (const char byte : rest) {
    if (byte == stop || byte == other_stop || byte == '\n' || byte == '\r') break;
    characters += (byte & 0xC0) != 0x80 ? 1 : 0;
    ++count;
  }
  if (count > 0) previous_ = rest[count - 1];
  next_ += count;
  place_.column += characters;
  return rest.substr(0, count);
}

bool TextReader::refill() {
  if (decode_more()) return true;
  if (fault_.empty()) return false;
  throw Error("{}, line {}, column {}: {} {}. Save it as UTF-8.", name_, line(), column(), role_, fault_);
}

// Returns false if no valid text follows.
bool TextReader::decode_more() {
  if (!has_more_) return false;
  text_.erase(0, std::exchange(next_, 0));
  const size_t known_bytes = text_.size();
  append_decoded(read_chunk());
  return text_.size() > known_bytes;
}

std::string TextReader::read_chunk() {
  return decompressor_ ? decompressor_->read(*file_, kChunkBytes) : file_->read(kChunkBytes);
}

void TextReader::append_decoded(std::string_view chunk) {
  const size_t known_bytes = text_.size();
  const bool is_last = chunk.size() < kChunkBytes;
  decoder_.decode(chunk, is_last, text_);
  fault_ = decoder_.fault();
  // A zero byte is valid UTF-8, but only a binary file or UTF-16 without a byte-order mark has one.
  if (const size_t zero = text_.find('\0', known_bytes); zero != std::string::npos) {
    text_.resize(zero);
    fault_ = invalid_byte_fault('\0');
  }
  has_more_ = !is_last && fault_.empty();
}

}  // namespace strain
