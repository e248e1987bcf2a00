#pragma once

#include <string>
#include <string_view>

namespace strain::hub {

// "https://host:port" as the URL spells it, without any user or password; "" unless it is HTTP or HTTPS.
std::string origin_of(std::string_view url);

// With %XX for every byte but those that RFC 3986 leaves unreserved and those in `kept`.
std::string url_escaped(std::string_view text, std::string_view kept = "");

}  // namespace strain::hub
