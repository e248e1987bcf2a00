// Column names match regardless of their case and spacing.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace strain {

// Normalizes the case and spacing of a name: " Input IDs" gives "input_ids".
std::string folded(std::string_view name);

// Returns whether `name` equals one of `names` once both are folded.
bool is_among(std::string_view name, std::span<const std::string> names);

inline constexpr size_t kMaxListedNames = 30;

// Formats names for a message, as in "a", "b" and "c". A very long list ends in "and more".
std::string listed(std::span<const std::string> names);

}  // namespace strain
