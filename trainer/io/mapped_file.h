#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "trainer/io/input_file.h"

namespace strain {

// A file for many small reads. Its pages are shared by the node's processes, and only a few at a time count
// as this one's, however much is read.
class MappedFile {
 public:
  explicit MappedFile(const InputFile& file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  // False if the bytes are not all within the file. Thread-safe.
  [[nodiscard]] bool read_at(int64_t offset, std::span<std::byte> bytes) const;

 private:
  int64_t size_bytes_;
  void* start_;
  mutable std::atomic<int64_t> last_window_ = -1;
  mutable std::atomic<int64_t> windows_ = 0;  // touched since the pages were last let go
};

}  // namespace strain
