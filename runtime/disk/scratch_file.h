#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "posix/descriptor.h"
#include "runtime/disk/io_queue.h"

namespace strain {

// A ScratchFile has no name in its folder, so nothing is left behind however the process ends. One thread may
// read while another writes.
class ScratchFile {
 public:
  // Offsets, sizes and addresses must be multiples of this, as direct I/O requires.
  static constexpr int64_t kBlockBytes = 4096;

  // Creates `folder` if necessary. It reserves the space, so that a full disk is found now and not hours into
  // the run.
  ScratchFile(std::filesystem::path folder, int64_t bytes);

  void read(int64_t offset, std::span<std::byte> bytes);
  void write(int64_t offset, std::span<std::byte> bytes);

  // Returns a message for the user about each slower method that the kernel or the file system has forced.
  const std::vector<std::string>& fallbacks() const { return fallbacks_; }

 private:
  [[noreturn]] void fail(std::string_view action, int error) const;

  std::filesystem::path folder_;
  Descriptor file_;
  std::unique_ptr<IoQueue> reads_, writes_;
  std::vector<std::string> fallbacks_;
};

}  // namespace strain
