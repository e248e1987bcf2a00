#pragma once

#include <filesystem>

namespace strain {

// Throws if a symbolic link takes `name` out of a model's `folder`: a stranger's clone could so have one of
// the user's own files read, and copied into an export. A hub cache's links to its blobs pass, and so does
// any link under STRAIN_FOLLOW_LINKS=1. A name that is not there is left to its reader.
void require_inside(const std::filesystem::path& folder, const std::filesystem::path& name);

}  // namespace strain
