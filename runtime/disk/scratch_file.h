#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "posix/descriptor.h"
#include "runtime/disk/io_queue.h"

namespace strain {

// A private file with no name, so that nothing is left however the process ends. One thread may read while
// another writes.
class ScratchFile {
 public:
  // Offsets, sizes and addresses are multiples of this, as direct I/O needs.
  static constexpr int64_t kBlockBytes = 4096;

  // Makes `folder` if need be, and reserves the space, so that a full disk shows now and not hours in.
  ScratchFile(std::filesystem::path folder, int64_t bytes);

  void read(int64_t offset, std::span<std::byte> bytes);
  void write(int64_t offset, std::span<std::byte> bytes);

  // For the user: where the kernel or the file system has forced a slower way.
  const std::vector<std::string>& fallbacks() const { return fallbacks_; }

 private:
  [[noreturn]] void fail(std::string_view action, int error) const;

  std::filesystem::path folder_;
  Descriptor file_;
  std::unique_ptr<IoQueue> reads_, writes_;
  std::vector<std::string> fallbacks_;
};

}  // namespace strain
