#pragma once

#include <array>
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
  static constexpr int64_t kMaxWindows = 128;

  int64_t size_bytes_;
  void* start_;
  // The windows touched since the pages were last let go, numbered from 1, and their count. Two that take
  // turns in one slot are counted each time, which only lets the pages go sooner.
  mutable std::array<std::atomic<int64_t>, kMaxWindows> touched_{};
  mutable std::atomic<int64_t> windows_ = 0;
};

}  // namespace strain
