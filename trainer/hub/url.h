#pragma once

#include <string>
#include <string_view>

namespace strain::hub {

// Of ASCII letters only, as in the names of hosts and headers.
std::string ascii_lower_case(std::string_view text);

// "https://host:port" as the URL spells it, without any user or password; "" unless it is HTTP or HTTPS.
std::string origin_of(std::string_view url);

// With %XX for every byte but those that RFC 3986 leaves unreserved and those in `kept`.
std::string url_escaped(std::string_view text, std::string_view kept = "");

}  // namespace strain::hub
