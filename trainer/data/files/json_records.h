#pragma once

#include "trainer/data/files/record_reader.h"

namespace strain {

// Opens a JSON file of records. They are consecutive objects, as in JSON Lines, or the items of a list. That
// list may be the whole file, or a member of the file's only object.
std::unique_ptr<RecordReader> open_json(const std::filesystem::path& file, const ReadingHints& hints);

}  // namespace strain
