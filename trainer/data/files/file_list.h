#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace strain {

// The files that the user named, in the order given. A name that does not exist is taken for a pattern, whose
// matches come in the order of their bytes. Throws for what cannot be read more than once, such as a pipe.
std::vector<std::filesystem::path> list_files(std::span<const std::string> names);

}  // namespace strain
