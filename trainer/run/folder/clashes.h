// Whether a start can use an output folder without harm to any file but strain's own.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "trainer/run/folder/footprint.h"
#include "trainer/run/folder/ledger.h"
#include "trainer/run/start_point.h"

namespace strain {

// The entries of `folder` that are an input or hold one, each with one such input. Links are followed.
std::map<std::string, std::filesystem::path> entries_with_inputs(
    const std::filesystem::path& folder, const std::vector<std::filesystem::path>& inputs);

// Whether the file holds just these bytes, so that it need not be written.
bool holds_bytes(const std::filesystem::path& file, const std::string& bytes);

// Throws if the start would replace, move or remove an input or a file that strain cannot show it wrote, or
// would leave such a file to be read as part of the new model.
void refuse_clashes(const std::filesystem::path& folder, const Ledger& ledger, const Origin& origin,
                    const Footprint& footprint);

}  // namespace strain
