#include "trainer/remote/hub/names.h"

#include <algorithm>
#include <cctype>

#include "trainer/remote/listing.h"

namespace strain::remote {
namespace {

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char byte) { return is_word(byte) || byte == '-' || byte == '.'; }) &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

}  // namespace

bool is_hub_name(std::string_view name) {
  const size_t slash = name.find('/');
  return is_name_part(name.substr(0, slash)) &&
         (slash == std::string_view::npos || is_name_part(name.substr(slash + 1)));
}

bool is_revision(std::string_view revision) {
  return is_plain_path(revision) &&
         std::ranges::none_of(revision, [](unsigned char byte) { return byte <= ' ' || byte == 0x7f; });
}

}  // namespace strain::remote
