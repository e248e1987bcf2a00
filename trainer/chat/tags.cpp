#include "trainer/chat/tags.h"

#include <algorithm>

#include "trainer/io/unicode.h"

namespace strain::chat {
namespace {

constexpr size_t kMaxTagBytes = 64;

}  // namespace

std::string_view leading_tag(std::string_view text) {
  if (!text.starts_with('<') && !text.starts_with('[')) return {};
  const bool is_angled = text.front() == '<';
  const size_t end = text.substr(0, kMaxTagBytes).find_first_of(is_angled ? "<>\n" : "[]\n", 1);
  if (end == std::string_view::npos || text[end] != (is_angled ? '>' : ']')) return {};
  return text.substr(0, end + 1);
}

std::string_view trailing_tag(std::string_view text) {
  if (!text.ends_with('>') && !text.ends_with(']')) return {};
  text.remove_prefix(text.size() - std::min(text.size(), kMaxTagBytes));
  const size_t start = text.rfind(text.back() == '>' ? '<' : '[');
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start);
  return leading_tag(text) == text ? text : std::string_view();
}

std::string_view common_prefix(std::string_view first, std::string_view second) {
  std::string_view shared = first.substr(0, std::ranges::mismatch(first, second).in1 - first.begin());
  const size_t open = shared.find_last_of("<[");
  if (open != std::string_view::npos && open + leading_tag(first.substr(open)).size() > shared.size()) {
    shared = shared.substr(0, open);
  }
  return shared.substr(0, valid_utf8_bytes(shared));
}

}  // namespace strain::chat
