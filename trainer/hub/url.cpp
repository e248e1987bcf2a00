#include "trainer/hub/url.h"

#include <fmt/core.h>

#include "trainer/io/unicode.h"

namespace strain::hub {

std::string origin_of(std::string_view url) {
  const std::string lower = ascii_lower_case(url);
  if (!lower.starts_with("http://") && !lower.starts_with("https://")) return "";
  const size_t start = lower.find("//") + 2;
  const std::string authority = lower.substr(start, lower.find_first_of("/?#", start) - start);
  return lower.substr(0, start) + authority.substr(authority.rfind('@') + 1);
}

std::string url_escaped(std::string_view text, std::string_view kept) {
  constexpr std::string_view kUnreserved =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  std::string escaped;
  for (const char byte : text) {
    if (kUnreserved.find(byte) != std::string_view::npos || kept.find(byte) != std::string_view::npos) {
      escaped += byte;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return escaped;
}

}  // namespace strain::hub
