#include "trainer/io/text_decoder.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

// glibc's iconv lets code points above U+10FFFF through, which all start with a byte from 0xF4 on. ICU would
// refuse them, but its 33 MB of libraries would take over half of the GPU check's bundle.
size_t bytes_within_unicode(std::string_view text) {
  const size_t start = std::ranges::find_if(text, [](uint8_t byte) { return byte >= 0xF4; }) - text.begin();
  return start + valid_utf8_bytes(text.substr(start));
}

}  // namespace

void TextDecoder::decode(std::string_view bytes, bool is_last, std::string& text) {
  pending_ += bytes;
  if (!converter_) {
    const bool may_be_half_a_mark = pending_.empty() || pending_ == "\xFF" || pending_ == "\xFE";
    if (may_be_half_a_mark && !is_last) return;
    open_converter();
  }
  const size_t start = text.size();
  size_t left = pending_.size(), room = left + left / 2;  // two bytes of UTF-16 can become three
  text.resize(start + room);
  char *from = pending_.data(), *to = text.data() + start;
  const bool has_stopped = iconv(converter_.get(), &from, &left, &to, &room) == static_cast<size_t>(-1);
  const bool is_invalid = has_stopped && (errno == EILSEQ || is_last);
  const std::string_view decoded(text.data() + start, to);
  const size_t valid_bytes = bytes_within_unicode(decoded);
  if (valid_bytes < decoded.size()) {
    fault_ = invalid_byte_fault(decoded[valid_bytes]);
  } else if (is_invalid) {
    fault_ = is_utf16_ ? "is not valid UTF-16 text" : invalid_byte_fault(*from);
  }
  text.resize(start + valid_bytes);
  pending_.erase(0, pending_.size() - left);
}

void TextDecoder::open_converter() {
  is_utf16_ = pending_.starts_with("\xFF\xFE") || pending_.starts_with("\xFE\xFF");
  const char* encoding = is_utf16_ ? "UTF-16" : "UTF-8";
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw Error("this system's iconv cannot read {}. Install its gconv modules, or save the text as UTF-8.",
                encoding);
  }
  converter_.reset(converter);
}

void TextDecoder::CloseConverter::operator()(void* converter) const { iconv_close(converter); }

std::string invalid_byte_fault(char byte) {
  return fmt::format("is not UTF-8 text: it has the byte 0x{:02X}", static_cast<uint8_t>(byte));
}

}  // namespace strain
