// Implements memory and copies in the stand-in that computes real values.
#include <sys/mman.h>

#include <cstring>
#include <list>
#include <mutex>
#include <string_view>

#include "tests/gpu/stand_in/computing/operator_scope.h"
#include "tests/gpu/stand_in/computing/poison.h"
#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"
#include "tests/gpu/stand_in/regions.h"

namespace stand_in {
namespace {

std::string_view bytes_at(const void* start, size_t bytes) {
  return {static_cast<const char*>(start), bytes};
}

void require_still_pinned(const void* start) {
  if (!is_pinned(start)) give_up("the host gave up pinned memory while a copy was under way.");
}

// A real GPU may read an upload's source at any time after the upload is issued. If the host changes the
// source in that time, either it was not ready or it was reused too soon, and the upload delivers NaNs.
class Uploads {
 public:
  struct Source {
    std::string_view bytes;
    size_t hash;
    bool written_by_device = false;
  };
  using Handle = std::list<Source>::iterator;

  Handle issue(std::string_view source) {
    const size_t hash = std::hash<std::string_view>()(source);
    const std::scoped_lock lock(mutex_);
    return sources_.insert(sources_.end(), {source, hash});
  }

  void note_device_write(std::string_view written) {
    const std::scoped_lock lock(mutex_);
    for (Source& source : sources_) {
      if (source.bytes.begin() < written.end() && written.begin() < source.bytes.end())
        source.written_by_device = true;
    }
  }

  void run(Handle handle, void* to) {
    std::unique_lock lock(mutex_);
    const Source source = *handle;
    sources_.erase(handle);
    lock.unlock();
    require_still_pinned(source.bytes.data());
    const auto uploaded =
        bytes_at(std::memcpy(to, source.bytes.data(), source.bytes.size()), source.bytes.size());
    if (source.written_by_device || std::hash<std::string_view>()(uploaded) == source.hash) return;
    std::fputs("stand-in GPU: the host changed the source of an upload that was under way.\n", stderr);
    poison(to, uploaded.size());
  }

 private:
  std::mutex mutex_;
  std::list<Source> sources_;
};

void upload(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (is_pinned(from)) {
    enqueue(stream,
            [to, source = the<Uploads>().issue(bytes_at(from, bytes))] { the<Uploads>().run(source, to); });
  } else {
    // CUDA has copied pageable memory to a staging buffer by the time that the call returns.
    enqueue(stream, [to, staged = std::string(bytes_at(from, bytes))] {
      std::memcpy(to, staged.data(), staged.size());
    });
  }
}

void copy_to_host(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  OperatorScope::before_download();
  const bool pinned = is_pinned(to);
  enqueue(stream, [=] {
    if (pinned) require_still_pinned(to);
    the<Uploads>().note_device_write(bytes_at(std::memmove(to, from, bytes), bytes));
  });
  if (pinned && (on_device(from) || is_pinned(from))) return;
  // With pageable memory at either end, the call returns only when the copy is done.
  device::record(stream, stream);
  device::synchronize(stream);
}

}  // namespace

void device::prepare_memory(void* start, size_t bytes) {
  mprotect(start, bytes, PROT_READ | PROT_WRITE);
  poison(start, bytes);
}

void device::copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (!on_device(to)) return copy_to_host(to, from, bytes, stream);
  if (!on_device(from)) return upload(to, from, bytes, stream);
  OperatorScope::enqueue_unless_twinned(stream, [=] { std::memmove(to, from, bytes); });
}

void device::fill(void* start, int value, size_t bytes, cudaStream_t stream) {
  OperatorScope::enqueue_unless_twinned(stream, [=] { std::memset(start, value, bytes); });
}

}  // namespace stand_in
