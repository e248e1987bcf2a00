#pragma once

#include <functional>

#include "runtime/communicator.h"
#include "trainer/zero/store.h"

namespace strain {

// A shard's slot, and the index of its first element there.
struct ShardLocation {
  Slot& slot;
  int64_t first;
};

// Holds one buffer for each unit. Each rank owns a shard of it, and gathers the whole buffer into a slot. A
// unit always returns to the same slot, so the views that the forward pass saved are valid again in the
// backward pass.
class ShardedStore {
 public:
  // A unit that has no array in `shards` keeps its shard in place, in its whole buffer.
  ShardedStore(const StorePlan& whole, const StorePlan& shards, int ranks, int shard, Device& device);

  // Returns whether the unit has any elements here. The calls below, except gather(), need that.
  bool has(size_t unit) const { return !whole_plan_.empty() && whole_plan_.numel[unit] > 0; }

  // Issues the all-gather of the unit into its slot, unless it is already there. Every rank must call it.
  void gather(size_t unit, Stream& transfer, Communicator& communicator);

  Slot& slot(size_t unit) { return whole_.slot(unit); }

  ShardLocation read_shard(size_t unit);

  // Replaces this rank's shard. `write` must issue the work that writes it to the given location.
  void replace_shard(size_t unit, const std::function<void(ShardLocation)>& write);

  // Replaces this rank's shard from the calling thread. `fill` gets the shard, and its first element's index.
  void fill_shard(size_t unit, Stream& compute, const std::function<void(const at::Tensor&, int64_t)>& fill);

  std::vector<std::string> fallbacks() const { return shards_.fallbacks(); }

 private:
  bool is_apart(size_t unit) const { return !shards_plan_.empty() && shards_plan_.numel[unit] > 0; }
  int64_t shard_numel(size_t unit) const { return whole_plan_.numel[unit] / ranks_; }
  int64_t first_element(size_t unit) const { return shard_ * shard_numel(unit); }

  const StorePlan &whole_plan_, &shards_plan_;
  int ranks_, shard_;
  Store whole_, shards_;
};

}  // namespace strain
