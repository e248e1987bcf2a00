#pragma once

#include "trainer/data/files/record_reader.h"

namespace strain {

// JSON objects that follow each other, as in JSON Lines; or the items of a list, which may be a member of the
// file's one object.
std::unique_ptr<RecordReader> open_json(const std::filesystem::path& file, const ReadingHints& hints);

}  // namespace strain
