// Replacing a model of several files, so that the folder holds the whole old one or the whole new one at
// every moment, and after a crash at any point.
//
// A rename changes only one name. So each name that must change first becomes a symbolic link that leads to
// the old file through one common link, kSwitchLink. One rename turns that link to the new files, and then
// each name gets its real file back.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

// Each of `names` in `folder` becomes the file of that name in `staged`, a folder inside it, or is removed if
// there is none. Then `staged` is removed. On a file system that has no symbolic links the files change one
// by one, the weights last.
void switch_model(const std::filesystem::path& folder, const std::filesystem::path& staged,
                  std::vector<std::string> names);

// Makes plain files of the links that an interrupted switch has left. What the folder reads as stays the
// same.
void settle_model(const std::filesystem::path& folder);

}  // namespace strain
