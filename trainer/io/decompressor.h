#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

namespace strain {

// Unpacks a gzip or zstd file, or several that were joined with cat. It calls zlib and libzstd themselves,
// because libarchive checks no gzip checksum and drops whatever follows the last stream.
class Decompressor {
 public:
  // `head` is what has been read of the file so far. Null if that shows neither format.
  static std::unique_ptr<Decompressor> open(std::string_view head);

  virtual ~Decompressor() = default;

  // The next bytes, fewer than `count` only at the end of the file. Throws if it is damaged or cut short.
  std::string read(InputFile& file, size_t count);

 protected:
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
