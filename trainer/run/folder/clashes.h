// Checks that a run can use an output folder without harming any file that strain did not write.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "trainer/run/folder/ledger.h"
#include "trainer/run/folder/run_files.h"
#include "trainer/run/start_point.h"

namespace strain {

// Returns the entries of `folder` that are or contain one of the `inputs`, each with one such input. It
// follows symbolic links.
std::map<std::string, std::filesystem::path> entries_with_inputs(
    const std::filesystem::path& folder, const std::vector<std::filesystem::path>& inputs);

// Returns whether the file already has exactly these contents, so that it need not be written.
bool holds_bytes(const std::filesystem::path& file, const std::string& bytes);

// Throws if the run would replace, move or remove one of its inputs, or a file that strain cannot prove it
// wrote. It also throws if such a file would be read as part of the new model.
void refuse_clashes(const std::filesystem::path& folder, const Ledger& ledger, const StartPoint& start_point,
                    const RunFiles& run_files);

}  // namespace strain
