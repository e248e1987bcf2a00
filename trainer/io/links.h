#pragma once

#include <filesystem>

namespace strain {

// Throws if a symbolic link leads from `name` to somewhere outside the model's `folder`. Otherwise a cloned
// repository could make strain read one of the user's own files and copy it into an export. A hub cache's
// links to its blobs are allowed, and STRAIN_FOLLOW_LINKS=1 allows every link. A missing file is left for its
// reader to report.
void require_inside(const std::filesystem::path& folder, const std::filesystem::path& name);

// While a run replaces a model, each of the model's files is a link that goes through this one link, so that
// all of them can be switched at once.
inline constexpr const char* kSwitchLink = ".strain-model";

// Returns whether the path is a link through kSwitchLink. If such a link is broken, the current model simply
// lacks that file.
bool is_switched_name(const std::filesystem::path& path);

}  // namespace strain
