#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace strain {

// Returns the logs and model files that strain can prove it wrote, in an output folder that has no ledger.
// The first release did not write one.
std::set<std::string> files_shown_to_be_strains(const std::filesystem::path& folder);

}  // namespace strain
