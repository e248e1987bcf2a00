#include "trainer/io/text_decoder.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr size_t kLongestMarkBytes = 4;

UConverter* open_converter(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  UConverter* converter = ucnv_open(encoding, &status);
  ucnv_setToUCallBack(converter, UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (U_FAILURE(status) != 0)
    throw Error("ICU cannot read {}: {}. Save the text as UTF-8.", encoding, u_errorName(status));
  return converter;
}

std::string fault_of(const UConverter* converter) {
  UErrorCode status = U_ZERO_ERROR;
  const std::string_view encoding = ucnv_getName(converter, &status);
  if (encoding != "UTF-8") return fmt::format("is not valid {} text", encoding);
  std::array<char, 32> invalid{};
  int8_t count = invalid.size();
  ucnv_getInvalidChars(converter, invalid.data(), &count, &status);
  return invalid_byte_fault(invalid.front());
}

}  // namespace

void TextDecoder::decode(std::string_view bytes, bool is_last, std::string& text) {
  UErrorCode status = U_ZERO_ERROR;
  if (!from_) {
    bytes = start_ += bytes;
    if (bytes.size() < kLongestMarkBytes && !bytes.ends_with('\n') && !is_last) return;
    int32_t mark_bytes = 0;
    // UTF-7's mark is "+/v8", with which an ordinary text can begin.
    const auto searched =
        static_cast<int32_t>(bytes.starts_with('+') ? 0 : std::min(bytes.size(), kLongestMarkBytes));
    const char* marked = ucnv_detectUnicodeSignature(bytes.data(), searched, &mark_bytes, &status);
    from_.reset(open_converter(marked != nullptr ? marked : "UTF-8"));
    to_utf8_.reset(open_converter("UTF-8"));
    bytes.remove_prefix(mark_bytes);
  }

  // A byte gives at most 4 bytes of UTF-8, and so does the incomplete character that ICU may be holding.
  std::string utf8(4 * (bytes.size() + 1), '\0');
  std::array<UChar, 1024> pivot{};
  UChar *pivot_next = pivot.data(), *pivot_end = pivot.data();
  const char* next = bytes.data();
  char* end = utf8.data();
  ucnv_convertEx(to_utf8_.get(), from_.get(), &end, end + utf8.size(), &next, next + bytes.size(),
                 pivot.data(), &pivot_next, &pivot_end, pivot.data() + pivot.size(), /*reset=*/0,
                 /*flush=*/is_last ? 1 : 0, &status);
  if (U_FAILURE(status) != 0) {
    fault_ = fault_of(from_.get());
    // The characters just before the fault are still in the pivot, and the message's place depends on them.
    const UChar* rest = pivot_next;
    status = U_ZERO_ERROR;
    ucnv_fromUnicode(to_utf8_.get(), &end, utf8.data() + utf8.size(), &rest, pivot_end, nullptr, /*flush=*/1,
                     &status);
  }
  text.append(utf8.data(), end);
}

void TextDecoder::CloseConverter::operator()(UConverter* converter) const { ucnv_close(converter); }

std::string invalid_byte_fault(char byte) {
  return fmt::format("is not UTF-8 text: it has the byte 0x{:02X}", static_cast<uint8_t>(byte));
}

}  // namespace strain
