#include "trainer/io/text_decoder.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {

void TextDecoder::decode(std::string_view bytes, bool is_last, std::string& text) {
  pending_ += bytes;
  if (!knows_encoding_) {
    const bool may_be_half_a_mark = pending_.empty() || pending_ == "\xFF" || pending_ == "\xFE";
    if (may_be_half_a_mark && !is_last) return;
    knows_encoding_ = true;
    if (pending_.starts_with("\xFF\xFE") || pending_.starts_with("\xFE\xFF")) open_converter();
  }
  converter_ ? convert_utf16(is_last, text) : copy_utf8(is_last, text);
}

// UTF-8 only needs checking, which utf8proc does. Passing it through glibc's iconv would accept code points
// above U+10FFFF, and would halve the speed of the one thread that reads records for all the others.
void TextDecoder::copy_utf8(bool is_last, std::string& text) {
  const size_t valid_bytes = valid_utf8_bytes(pending_);
  text.append(pending_, 0, valid_bytes);
  pending_.erase(0, valid_bytes);
  const auto is_ascii = [](uint8_t byte) { return byte < 0x80; };
  const bool may_continue = !is_last && pending_.size() < 4 && std::ranges::none_of(pending_, is_ascii);
  if (!pending_.empty() && !may_continue) fault_ = invalid_byte_fault(pending_.front());
}

void TextDecoder::convert_utf16(bool is_last, std::string& text) {
  std::string utf8(2 * pending_.size(), '\0');
  char *from = pending_.data(), *to = utf8.data();
  size_t left = pending_.size(), room = utf8.size();
  const bool has_stopped = iconv(converter_.get(), &from, &left, &to, &room) == static_cast<size_t>(-1);
  if (has_stopped && (errno == EILSEQ || is_last)) fault_ = "is not valid UTF-16 text";
  text.append(utf8.data(), to);
  pending_.erase(0, pending_.size() - left);
}

void TextDecoder::open_converter() {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw Error("this system's iconv cannot read UTF-16. Save the text as UTF-8.");
  }
  converter_.reset(converter);
}

void TextDecoder::CloseConverter::operator()(void* converter) const { iconv_close(converter); }

std::string invalid_byte_fault(char byte) {
  return fmt::format("is not UTF-8 text: it has the byte 0x{:02X}", static_cast<uint8_t>(byte));
}

}  // namespace strain
