#include "runtime/host/pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "runtime/error.h"

namespace strain {

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  if (bytes == 0) return nullptr;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw Error("cannot allocate {} MiB of host memory: {}. Ask for more memory, or for more nodes.",
                bytes >> 20, std::strerror(errno));
  }
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [bytes](std::byte* pages) { munmap(pages, bytes); }};
}

}  // namespace strain
