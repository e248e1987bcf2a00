#include "trainer/io/text_reader.h"

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr size_t kChunkBytes = 1 << 16;

}  // namespace

TextReader::TextReader(const std::filesystem::path& file, std::string_view role, Gzip gzip)
    : name_(file), role_(role) {
  InputFile& input = file_.emplace(file, role);
  undecoded_ = input.read(kChunkBytes);
  if (gzip == Gzip::kUnpack && is_gzip(undecoded_)) {
    undecoded_ = gunzip_.emplace(std::move(undecoded_)).read(input, kChunkBytes);
  }
  input.refuse_foreign_format(undecoded_);
  // With no mark, UTF-16 shows in the zero half of a first character that is ASCII.
  const bool has_unit = undecoded_.size() >= 2;
  if (undecoded_.starts_with("\xFF\xFE") || (has_unit && undecoded_[1] == 0)) {
    encoding_ = Encoding::kUtf16Little;
  } else if (undecoded_.starts_with("\xFE\xFF") || (has_unit && undecoded_[0] == 0)) {
    encoding_ = Encoding::kUtf16Big;
  }
  take_mark();
}

TextReader::TextReader(std::string piece, TextPlace start, std::string name, std::string_view role)
    : name_(std::move(name)), role_(role), text_(std::move(piece)), place_(start) {}

bool TextReader::take_line_break() {
  const bool had_return = take('\r');
  return take('\n') || had_return;
}

void TextReader::take_mark() {
  constexpr std::string_view kMark = "\uFEFF";
  if (!at_end() && std::string_view(text_).substr(next_).starts_with(kMark)) next_ += kMark.size();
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
  if (file_ && undecoded_.size() < kChunkBytes) {
    undecoded_ += gunzip_ ? gunzip_->read(*file_, kChunkBytes) : file_->read(kChunkBytes);
  }
  text_.clear();
  next_ = 0;
  if (undecoded_.empty()) return false;
  if (encoding_ == Encoding::kUtf8) {
    text_.assign(undecoded_, 0, std::min(valid_utf8_bytes(undecoded_), undecoded_.find('\0')));
    undecoded_.erase(0, text_.size());
  } else {
    decode_utf16();
  }
  if (text_.empty()) {
    throw Error("{}, line {}, column {}: {} is not {} text: it has the byte 0x{:02X}. Save it as UTF-8.",
                name_, line(), column(), role_, encoding_ == Encoding::kUtf8 ? "UTF-8" : "UTF-8 or UTF-16",
                uint8_t(undecoded_.front()));
  }
  return true;
}

// Stops before a zero, a lone surrogate or a character that the next chunk completes.
void TextReader::decode_utf16() {
  const size_t high_byte = encoding_ == Encoding::kUtf16Big ? 0 : 1;
  const auto unit_at = [&](size_t at) -> char32_t {
    if (at + 2 > undecoded_.size()) return 0;
    return uint8_t(undecoded_[at + high_byte]) << 8 | uint8_t(undecoded_[at + 1 - high_byte]);
  };
  size_t at = 0;
  while (char32_t code = unit_at(at)) {
    if (code >= 0xD800 && code < 0xE000) {
      const char32_t low = unit_at(at + 2);
      if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) break;
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
      at += 2;
    }
    append_character(code, text_);
    at += 2;
  }
  undecoded_.erase(0, at);
}

}  // namespace strain
