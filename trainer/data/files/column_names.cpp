#include "trainer/data/files/column_names.h"

#include <algorithm>

#include "trainer/io/unicode.h"

namespace strain {

std::string folded(std::string_view name) {
  std::string plain;
  name = trimmed(name);
  for (Character next; !name.empty(); name.remove_prefix(std::max<size_t>(next.bytes, 1))) {
    next = first_character(name);
    if (!is_space(next.code) && next.code != '-') {
      append_character(lower_case(next.code), plain);
    } else if (!plain.ends_with('_')) {
      plain += '_';
    }
  }
  return plain;
}

bool is_among(std::string_view name, std::span<const std::string> names) {
  constexpr size_t kLongestName = 1000;
  return name.size() <= kLongestName && std::ranges::count(names, folded(name), folded) > 0;
}

std::string listed(std::span<const std::string> names) {
  if (names.empty()) return "no columns";
  std::string list = in_quotes(names.front());
  for (size_t i = 1; i < std::min(names.size(), kMaxListedNames); ++i) {
    list += (i + 1 == names.size() ? " and " : ", ") + in_quotes(names[i]);
  }
  return names.size() > kMaxListedNames ? list + " and more" : list;
}

}  // namespace strain
