// Records which addresses are device memory, and which are pinned host memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>

namespace stand_in {

class Regions {
 public:
  void insert(void* start, size_t bytes);

  // Returns the size of the region that began at `start`, or 0.
  size_t erase(void* start);

  // Returns whether the whole range lies in one region.
  bool holds(const void* start, size_t bytes = 1);

  size_t total() const { return total_; }

 private:
  std::mutex mutex_;
  std::map<const char*, size_t> sizes_;
  std::atomic<size_t> total_ = 0;
};

Regions& device_memory();
Regions& pinned_memory();

inline bool on_device(const void* start, size_t bytes = 1) { return device_memory().holds(start, bytes); }
inline bool is_pinned(const void* start) { return pinned_memory().holds(start); }

}  // namespace stand_in
