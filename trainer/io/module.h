// Finds strain's loadable modules. Each wraps a large, optional library that most runs never need.
#pragma once

#include <filesystem>
#include <optional>

namespace strain {

// Returns the module's file in lib/strain, in the installation or the build tree, or nothing if it was not
// built.
std::optional<std::filesystem::path> find_module(const char* file_name);

}  // namespace strain
