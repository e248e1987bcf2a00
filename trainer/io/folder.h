#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

// Returns the names of a folder's entries in alphabetical order.
std::vector<std::string> names_in(const std::filesystem::path& folder);

}  // namespace strain
