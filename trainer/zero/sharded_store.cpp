#include "trainer/zero/sharded_store.h"

namespace strain {

ShardedStore::ShardedStore(const StorePlan& whole, const StorePlan& shards, int ranks, int shard,
                           Device& device)
    : whole_plan_(whole),
      shards_plan_(shards),
      ranks_(ranks),
      shard_(shard),
      whole_(whole, device),
      shards_(shards, device) {}

void ShardedStore::gather(size_t unit, Stream& transfer, Communicator& communicator) {
  if (!has(unit) || whole_.holds(unit)) return;
  const int64_t numel = shard_numel(unit);
  const DType dtype = whole_plan_.dtype;
  Slot& whole = slot(unit);
  if (is_apart(unit)) {
    Slot& shard = shards_.load(unit);
    lease(transfer, {&shard, &whole}, [&] {
      transfer.copy(whole.address(first_element(unit)), shard.address(), numel * element_bytes(dtype));
    });
  }
  if (ranks_ > 1)
    lease(communicator.stream(), {&whole}, [&] { communicator.all_gather(whole.address(), numel, dtype); });
  whole_.save(unit);
}

ShardLocation ShardedStore::read_shard(size_t unit) {
  return is_apart(unit) ? ShardLocation{shards_.load(unit), 0}
                        : ShardLocation{slot(unit), first_element(unit)};
}

void ShardedStore::replace_shard(size_t unit, const std::function<void(ShardLocation)>& write) {
  write(is_apart(unit) ? ShardLocation{shards_.slot(unit), 0}
                       : ShardLocation{slot(unit), first_element(unit)});
  if (is_apart(unit)) shards_.save(unit);
  whole_.drop(unit);
}

void ShardedStore::fill_shard(size_t unit, Stream& compute,
                              const std::function<void(const at::Tensor&, int64_t)>& fill) {
  replace_shard(unit, [&](ShardLocation location) {
    lease_here(compute, {&location.slot}, [&] {
      fill(location.slot.tensor().narrow(0, location.first, shard_numel(unit)), first_element(unit));
    });
  });
}

}  // namespace strain
