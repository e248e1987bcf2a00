#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace strain::remote {

// Returns "https://host:port" without any user, password or default port, or "" unless the URL is HTTP or
// HTTPS.
std::string origin_of(const std::string& url);

// Returns the URL without its user and password.
std::string without_user(const std::string& url);

// Percent-encodes every byte except RFC 3986's unreserved characters and those in `kept`.
inline std::string url_escaped(std::string_view text, std::string_view kept = "") {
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

}  // namespace strain::remote
