#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "trainer/hub/hub.h"

namespace strain::hub {

// Asks for each file that `parts` of a model may have. `obtain` says whether the file is now in `snapshot`.
// Returns the name of what is needed and missing, or "" once the snapshot is whole.
std::string gather_files(const std::filesystem::path& snapshot, ModelParts parts,
                         const std::function<bool(const std::string&)>& obtain);

}  // namespace strain::hub
