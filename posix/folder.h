#pragma once

#include <filesystem>
#include <vector>

namespace strain {

// Returns the paths of a folder's entries, in no particular order. The result is empty if the folder does not
// exist or cannot be opened, which is normal for the folders of /sys and /dev.
inline std::vector<std::filesystem::path> entries_if_readable(const std::filesystem::path& folder) {
  std::error_code unreadable;
  return {std::filesystem::directory_iterator(folder, unreadable), std::filesystem::directory_iterator()};
}

}  // namespace strain
