#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace strain {

// The logs and the model's files that strain can show it wrote, in an output folder that has no ledger. The
// first release kept none.
std::set<std::string> files_shown_to_be_strains(const std::filesystem::path& folder);

}  // namespace strain
