#include "tests/gpu/stand_in/regions.h"

#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

struct Memory {
  Regions device, pinned;
};

}  // namespace

void Regions::insert(void* start, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  sizes_[static_cast<const char*>(start)] = bytes;
  total_ += bytes;
}

size_t Regions::erase(void* start) {
  const std::scoped_lock lock(mutex_);
  const auto region = sizes_.extract(static_cast<const char*>(start));
  const size_t bytes = region ? region.mapped() : 0;
  total_ -= bytes;
  return bytes;
}

bool Regions::holds(const void* start, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto* first = static_cast<const char*>(start);
  auto region = sizes_.upper_bound(first);
  if (region == sizes_.begin()) return false;
  --region;
  return first + bytes <= region->first + region->second;
}

Regions& device_memory() { return the<Memory>().device; }
Regions& pinned_memory() { return the<Memory>().pinned; }

}  // namespace stand_in
