// Replaces a model of several files atomically. At every moment, and after a crash at any point, the folder
// holds either the complete old model or the complete new one.
//
// A rename changes only one name. So each name that must change first becomes a symbolic link that reaches
// the old file through one shared link, kSwitchLink. A single rename then points that link at the new files.
// Finally each link is replaced by its real file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace strain {

// Replaces each of `names` in `folder` by the file of that name in `staged`, or removes it if `staged` has
// none. `staged` must be inside `folder`, and is removed at the end. On a file system without symbolic links
// the files change one by one, with the weights last.
void switch_model(const std::filesystem::path& folder, const std::filesystem::path& staged,
                  std::vector<std::string> names);

// Replaces the links that an interrupted switch has left by their real files. Readers see the same contents
// before and after.
void resolve_switch_links(const std::filesystem::path& folder);

}  // namespace strain
