// The directory of a zip archive, as far as it takes to read uncompressed entries in place. The usual
// libraries stream an entry, and do not tell where its bytes are.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "trainer/io/input_file.h"

namespace strain {

struct ZipEntry {
  int64_t offset_bytes = 0;  // of its contents, which lie within the file
  int64_t size_bytes = 0;
};

// Throws if an entry is compressed or encrypted.
std::map<std::string, ZipEntry> read_zip_directory(const InputFile& file);

}  // namespace strain
