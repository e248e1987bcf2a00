#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

namespace strain {

// Decompresses a gzip or zstd file, or several that were joined with cat. It calls zlib and libzstd directly,
// because libarchive does not verify gzip's checksum and silently drops whatever follows the last stream.
class Decompressor {
 public:
  // `head` holds the bytes that have been read from the file so far. Returns null if they are neither gzip
  // nor zstd.
  static std::unique_ptr<Decompressor> open(std::string_view head);

  virtual ~Decompressor() = default;

  // Returns the next `count` bytes, or fewer at the end of the file. Throws if the file is damaged or
  // truncated.
  std::string read(InputFile& file, size_t count);

 protected:
  // The result of one call into the library.
  struct Step {
    size_t read_bytes = 0;
    size_t written_bytes = 0;
    bool ends_stream = false;
    const char* damage = nullptr;
  };

  Decompressor(const char* format, std::string_view head) : format_(format), compressed_(head) {}

 private:
  virtual Step step(std::span<char> compressed, std::span<char> decompressed) = 0;

  const char* format_;
  std::string compressed_;
  size_t used_bytes_ = 0;
  bool is_within_stream_ = false;
};

}  // namespace strain
