#include "trainer/io/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr int64_t kWindowBytes = 1 << 16;  // what the kernel maps around a fault

}  // namespace

MappedFile::MappedFile(const InputFile& file)
    : size_bytes_(file.size_bytes()),
      start_(mmap(nullptr, size_bytes_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0)) {
  if (start_ == MAP_FAILED) {
    throw Error("{}: cannot map {}: {}. Check the file system, and `ulimit -v`.", file.path().string(),
                file.role(), std::generic_category().message(errno));
  }
  // Reading ahead would fetch megabytes from a shared file system for each few kilobytes.
  madvise(start_, size_bytes_, MADV_RANDOM);
}

MappedFile::~MappedFile() { munmap(start_, size_bytes_); }

bool MappedFile::read_at(int64_t offset, std::span<std::byte> bytes) const {
  if (offset < 0 || std::ssize(bytes) > size_bytes_ - offset) return false;
  std::copy_n(static_cast<const std::byte*>(start_) + offset, bytes.size(), bytes.begin());
  const int64_t window = 1 + ((offset + std::ssize(bytes)) / kWindowBytes);
  if (touched_[window % kMaxWindows].exchange(window) == window) return true;
  if ((windows_ += 1 + std::ssize(bytes) / kWindowBytes) > kMaxWindows) {
    windows_ = 0;
    for (std::atomic<int64_t>& slot : touched_) slot = 0;
    madvise(start_, size_bytes_, MADV_DONTNEED);
  }
  return true;
}

}  // namespace strain
