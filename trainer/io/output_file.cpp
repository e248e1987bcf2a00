#include "trainer/io/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace strain {

OutputFile::OutputFile(std::filesystem::path path, const Audience& audience)
    : path_(std::move(path)),
      partial_(fmt::format("{}.{:08x}.partial", path_.string(), std::random_device()())),
      descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       audience.is_everyone ? 0666 : 0600)) {
  if (descriptor_ < 0) fail(errno);
  admit_group(descriptor_, audience);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  unlink(partial_.c_str());
}

void OutputFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail(errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void OutputFile::commit() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0) fail(errno);
  sync_folder();
}

bool OutputFile::commit_if_new() {
  if (fsync(descriptor_) != 0) fail(errno);
  // link() fails if the name is taken. On a file system without hard links, a check and a rename must do.
  if (link(partial_.c_str(), path_.c_str()) != 0) {
    if (errno == EEXIST || access(path_.c_str(), F_OK) == 0) return false;
    if (rename(partial_.c_str(), path_.c_str()) != 0) fail(errno);
  }
  sync_folder();
  return true;
}

// A new name is only durable once its folder is synced. Two failures are ignored: a folder that cannot be
// listed cannot be opened for this, and some network file systems do not sync folders at all.
void OutputFile::sync_folder() const {
  const int folder = open((path_.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  const int error_number = fsync(folder) == 0 ? 0 : errno;
  close(folder);
  if (error_number != 0 && error_number != EINVAL) fail(error_number);
}

void OutputFile::fail(int error_number) const {
  const bool is_full = error_number == ENOSPC || error_number == EDQUOT || error_number == EFBIG;
  throw WriteError(
      "{}: cannot write it: {}. {}", path_.string(), std::generic_category().message(error_number),
      is_full ? "Free some space, or choose another folder." : "Check the path and its permissions.");
}

}  // namespace strain
