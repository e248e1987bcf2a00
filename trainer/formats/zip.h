// Reads as much of a zip archive's directory as is needed to read uncompressed entries in place.
//
// Debian 12's minizip 1.1 cannot do this for a file from torch.save that is larger than 4 GiB: it gives a
// larger entry's size as 2^32 - 1, and fails to open any entry that starts beyond 4 GiB. LibTorch's reader is
// not an option, because this folder builds without LibTorch.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "trainer/io/input_file.h"

namespace strain {

struct ZipEntry {
  int64_t offset_bytes = 0;  // the file offset of its contents, which are known to be within the file
  int64_t size_bytes = 0;
};

// Returns the entries by name. Throws if one is compressed or encrypted.
std::map<std::string, ZipEntry> read_zip_directory(const InputFile& file);

}  // namespace strain
