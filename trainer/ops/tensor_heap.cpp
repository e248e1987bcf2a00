#include "trainer/ops/tensor_heap.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr size_t kMinHeapTensorBytes = 32 << 10;
constexpr size_t kAlignmentBytes = 64;
constexpr size_t kStepBytes = 4 << 20;            // a multiple of the size of a huge page
constexpr size_t kRegionBytes = size_t{1} << 30;  // address space; only used pages take memory

// A first-fit allocator. It searches older regions first, and lower addresses first within a region, so that
// the pages in use stay packed at the start.
class Heap {
 public:
  void* allocate(size_t bytes) {
    bytes = (bytes + kAlignmentBytes - 1) / kAlignmentBytes * kAlignmentBytes;
    const std::scoped_lock lock(mutex_);
    for (size_t region = 0;; ++region) {
      if (region == regions_.size()) grow(bytes);
      Gaps& gaps = regions_[region].gaps;
      const auto gap = std::ranges::find_if(gaps, [&](const auto& entry) { return entry.second >= bytes; });
      if (gap == gaps.end()) continue;
      const auto [start, gap_bytes] = *gap;
      make_writable(regions_[region], start + bytes);
      gaps.erase(gap);
      if (gap_bytes > bytes) gaps.emplace(start + bytes, gap_bytes - bytes);
      in_use_[start] = {region, bytes};
      return start;
    }
  }

  // Returns false if the memory did not come from this heap.
  bool release(void* memory) {
    const std::scoped_lock lock(mutex_);
    const auto block = in_use_.extract(static_cast<std::byte*>(memory));
    if (!block) return false;
    Gaps& gaps = regions_[block.mapped().region].gaps;
    const auto gap = gaps.emplace(block.key(), block.mapped().bytes).first;
    const auto join_next = [&](auto left) {
      const auto right = std::next(left);
      if (right == gaps.end() || left->first + left->second != right->first) return;
      left->second += right->second;
      gaps.erase(right);
    };
    join_next(gap);
    if (gap != gaps.begin()) join_next(std::prev(gap));
    return true;
  }

 private:
  using Gaps = std::map<std::byte*, size_t>;  // the start and size of each free range in one region
  struct Block {
    size_t region, bytes;
  };

  // A region starts as address space that cannot be written, which does not count against ulimit -d. The heap
  // thus leaves what it does not use to malloc and to threads' stacks.
  struct Region {
    Gaps gaps;
    std::byte *writable_end, *end;
  };

  [[noreturn]] static void refuse(size_t bytes) {
    throw Error("the host has no room for {} MiB more. Ask for more memory, or make the micro-batch smaller.",
                bytes >> 20);
  }

  static size_t in_whole_steps(size_t bytes) { return (bytes + kStepBytes - 1) / kStepBytes * kStepBytes; }

  static void make_writable(Region& region, std::byte* until) {
    if (until <= region.writable_end) return;
    // The writable part ends at an aligned address, so that it does not cut a huge page in two.
    const auto address = reinterpret_cast<uintptr_t>(until);
    const size_t bytes =
        std::min(until + (in_whole_steps(address) - address), region.end) - region.writable_end;
    if (mprotect(region.writable_end, bytes, PROT_READ | PROT_WRITE) != 0) refuse(bytes);
    region.writable_end += bytes;
  }

  // Returns null unless the process can map this many bytes, and `spare_bytes` more for other uses.
  static std::byte* map_region(size_t bytes, size_t spare_bytes) {
    void* memory =
        mmap(nullptr, bytes + spare_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    auto* start = static_cast<std::byte*>(memory);
    munmap(start + bytes, spare_bytes);
    return start;
  }

  // Even an unused region counts against ulimit -v. Near that limit, a region takes at most half of what is
  // left, unless the tensor needs more.
  void grow(size_t least_bytes) {
    const size_t least = in_whole_steps(least_bytes);
    size_t bytes = std::max(least, kRegionBytes);
    std::byte* start = nullptr;
    while (bytes > least && (start = map_region(bytes, bytes)) == nullptr) bytes -= kStepBytes;
    if (start == nullptr) start = map_region(bytes, kStepBytes);
    if (start == nullptr) refuse(bytes);
    madvise(start, bytes, MADV_HUGEPAGE);  // This may fail, since small pages work too.
    regions_.push_back({{{start, bytes}}, start, start + bytes});
  }

  std::mutex mutex_;
  std::vector<Region> regions_;
  std::map<std::byte*, Block> in_use_;
};

// The heap is never destroyed, because LibTorch frees tensors in its own static destructors.
Heap& heap() {
  static auto* const one = new Heap;
  return *one;
}

void release(void* memory) {
  if (!heap().release(memory)) c10::free_cpu(memory);
}

// oneDNN compiles code for each new GEMM shape and evicts old code, which fragments malloc's heap. Its free
// pages would stay resident, so this returns them to the kernel now and then. A low M_MMAP_THRESHOLD would
// keep the size flat too, but oneDNN's buffers would then be faulted in again for every GEMM.
void trim_malloc_now_and_then() {
  constexpr uint64_t kTensorsPerTrim = 512;
  static std::atomic<uint64_t> tensors = 0;
  if (++tensors % kTensorsPerTrim == 0) malloc_trim(0);
}

class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes >= kMinHeapTensorBytes) trim_malloc_now_and_then();
    void* memory = bytes < kMinHeapTensorBytes ? c10::alloc_cpu(bytes) : heap().allocate(bytes);
    return {memory, memory, &release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void use_tensor_heap() {
  static auto* const allocator = new Allocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
}

}  // namespace strain
