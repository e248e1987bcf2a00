#pragma once

#include <optional>

#include "runtime/disk/scratch_file.h"
#include "runtime/host/host_stream.h"
#include "trainer/zero/slot.h"

namespace strain {

// Owns the slots of a StorePlan, and its file if it has one. Code that calls load() before its work and
// save() after it is the same wherever the arrays are stored. Both calls are asynchronous.
class Store {
 public:
  Store(const StorePlan& plan, Device& device);

  // Returns the unit's slot without loading it. On a ring, the slot belongs to the unit only until another
  // unit uses it.
  Slot& slot(size_t unit) { return slots_[plan_.slot[unit]]; }

  // Returns the unit's slot, holding what was last saved for the unit.
  Slot& load(size_t unit);

  // Call this after issuing work that writes the unit's array.
  void save(size_t unit);

  // Returns whether the unit was the last to be saved or loaded in its slot, and has not been dropped since.
  bool holds(size_t unit) const { return holders_[plan_.slot[unit]] == unit; }
  void drop(size_t unit);

  std::vector<std::string> fallbacks() const {
    return file_ ? file_->fallbacks() : std::vector<std::string>();
  }

 private:
  std::span<std::byte> bytes(size_t unit);

  const StorePlan& plan_;
  std::unique_ptr<ScratchFile> file_;
  std::vector<int64_t> file_offsets_;
  std::unique_ptr<HostStream> reader_, writer_;
  std::vector<Slot> slots_;
  std::vector<std::optional<size_t>> holders_;
};

}  // namespace strain
