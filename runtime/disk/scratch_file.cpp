#include "runtime/disk/scratch_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/error.h"

namespace strain {
namespace {

class BlockingQueue final : public IoQueue {
 public:
  int run(const Transfer& transfer) override {
    for (int64_t done = 0; done < std::ssize(transfer.bytes);) {
      const std::span<std::byte> rest = transfer.bytes.subspan(done);
      const ssize_t moved =
          transfer.direction == Transfer::kRead
              ? pread(transfer.descriptor, rest.data(), rest.size(), transfer.offset + done)
              : pwrite(transfer.descriptor, rest.data(), rest.size(), transfer.offset + done);
      if (moved == 0) return EIO;
      if (moved < 0 && errno != EINTR) return errno;
      if (moved > 0) done += moved;
    }
    return 0;
  }
};

}  // namespace

ScratchFile::ScratchFile(std::filesystem::path folder, int64_t bytes)
    : folder_(std::move(folder)), reads_(make_uring_queue()), writes_(make_uring_queue()) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) fail("make the folder", error.value());
  std::string name = folder_ / "strain-XXXXXX";
  file_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
  if (!file_.is_open()) fail("create a file", errno);
  unlink(name.c_str());
  if (fallocate(file_.get(), 0, 0, bytes) != 0 && errno != EOPNOTSUPP) {
    const int cause = errno;
    fail(fmt::format("reserve {} MiB", (bytes + (1 << 20) - 1) >> 20), cause);
  }

  struct statfs system {};
  if (fstatfs(file_.get(), &system) == 0 && system.f_type == TMPFS_MAGIC) {
    fallbacks_.push_back(folder_.string() + " is a tmpfs, so what is offloaded there still takes memory");
  } else if (fcntl(file_.get(), F_SETFL, O_DIRECT) != 0) {
    fallbacks_.push_back(folder_.string() +
                         " refuses direct I/O, so NVMe offload goes through the page cache");
  }
  if (reads_ && writes_) return;
  fallbacks_.emplace_back(
      "io_uring is not available, so NVMe offload reads and writes one request at a time");
  reads_ = std::make_unique<BlockingQueue>();
  writes_ = std::make_unique<BlockingQueue>();
}

void ScratchFile::read(int64_t offset, std::span<std::byte> bytes) {
  if (const int error = reads_->run({Transfer::kRead, file_.get(), offset, bytes})) fail("read", error);
}

void ScratchFile::write(int64_t offset, std::span<std::byte> bytes) {
  if (const int error = writes_->run({Transfer::kWrite, file_.get(), offset, bytes})) fail("write", error);
}

void ScratchFile::fail(std::string_view action, int error) const {
  throw Error(
      "{}: cannot {} for NVMe offload: {}. Set nvme_path, or else TMPDIR, to a writable folder with room on "
      "a local drive.",
      folder_.string(), action, std::strerror(error));
}

}  // namespace strain
