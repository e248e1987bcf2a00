// The files that tasks keep in their user's home folder, which the nodes usually share.
#pragma once

#include <filesystem>

#include "spank/base/environment.h"

namespace strain::spank {

// Returns ~/.local/state/strain.
std::filesystem::path state_folder(const Environment& environment);

// Creates a private file and its folders, if it can. If several nodes try at once, exactly one succeeds, even
// on NFS, and readers never see a partly written file.
void create_if_absent(const std::filesystem::path& path, const std::string& text);

}  // namespace strain::spank
